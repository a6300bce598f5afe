"""Studies of the subspaces themselves, which generate nothing: geometry and independence."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import Tensor

from mien.dial.contrast import Contrast
from mien.dial.solver import find_subspace
from mien.errors import MienError
from mien.scoring.statistics import Estimate
from mien.studies.cells import Fit
from mien.studies.designs.probes import PROBES, held_out, probe_accuracy
from mien.studies.designs.variants import PAPER_PERSONAS
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.setup import Setup

_COMPONENTS = 3
_PAPER_DEPTH = 20 / 32


def geometry(setup: Setup) -> Plan:
    fits = {persona: setup.fit(persona) for persona in setup.personas(PAPER_PERSONAS)}
    if len(fits) <= _COMPONENTS or setup.options.layer is not None:
        raise MienError(f"The geometry study compares all layers, over at least {_COMPONENTS + 1} personas.")

    def analyse(lab: Lab) -> list[Section]:
        first = next(iter(fits.values()))
        layers = Contrast(lab.model, first.persona, first.questions, first.options).lone_layers
        centroids = torch.stack([_centroids(*lab.sides(fit, layers)) for fit in fits.values()], dim=1)
        places = _principal_places(centroids)
        rows = [
            Row("", persona, layer, f"component {c + 1}", Estimate(float(places[i, j, c])))
            for j, persona in enumerate(fits)
            for i, layer in enumerate(layers)
            for c in range(_COMPONENTS)
        ]
        stability = [
            Row("", f"component {c + 1}", None, name, _mean_agreement(correlate, places[:, :, c]))
            for c in range(_COMPONENTS)
            for name, correlate in (("Spearman", stats.spearmanr), ("Kendall", stats.kendalltau))
        ]
        return [
            Section(
                "Stability",
                "The absolute rank correlation of the personas' order along a component, averaged over all "
                "pairs of layers. With few personas, chance alone gives much: about 0.37 (Spearman) for six.",
                stability,
                chart="dots",
            ),
            Section(
                "Places",
                "Each persona's mean shift within its own subspace, on the principal components of all those "
                "shifts, scaled to unit length at each layer.",
                rows,
                "layer",
                "lines",
            ),
        ]

    return Plan([], analyse, list(fits.values()))


def _centroids(persona: Tensor, neutral: Tensor) -> Tensor:
    """[layers, d], from sides [questions, layers, d]."""
    bases = [find_subspace(*sides) for sides in zip(persona.unbind(1), neutral.unbind(1), strict=True)]
    shifts = (persona - neutral).mean(dim=0)
    return torch.stack([shift @ basis.T @ basis for shift, basis in zip(shifts, bases, strict=True)])


def _principal_places(centroids: Tensor) -> Tensor:
    """From [layers, personas, d] to [layers, personas, components], with signs that follow the last layer."""
    places: Tensor = torch.linalg.svd(centroids - centroids.mean(dim=1, keepdim=True), full_matrices=False).U
    return places * torch.where((places * places[-1]).sum(dim=1, keepdim=True) < 0, -1, 1)


def _mean_agreement(correlate: Callable[..., Any], places: Tensor) -> Estimate:
    values = [abs(correlate(a, b).statistic) for a, b in combinations(places.numpy(), 2)]
    return Estimate(float(np.mean(values)) if values and np.isfinite(values).all() else None)


def independence(setup: Setup) -> Plan:
    fits = {persona: setup.fit(persona) for persona in setup.personas(PAPER_PERSONAS)}

    def analyse(lab: Lab) -> list[Section]:
        depth = lab.model.identity.layer_count
        layer = round(_PAPER_DEPTH * (depth - 1)) if setup.options.layer is None else setup.options.layer
        rows = [row for persona, fit in fits.items() for row in _independence(lab, persona, fit, layer)]
        note = (
            f"At layer {layer}, on prompts that the fit never saw. Probes are trained afresh, in five folds "
            "that keep both sides of a prompt together; 0.5 is chance. DiffMeans is that of the fit."
        )
        return [
            Section("What is left", note, rows, chart="dots", charted=[f"{name} probe" for name in PROBES])
        ]

    return Plan([], analyse, [*fits.values(), *(held_out(setup, fit) for fit in fits.values())])


def _independence(lab: Lab, persona: str, fit: Fit, layer: int) -> list[Row]:
    fitted = [side[:, 0] for side in lab.sides(fit, [layer])]
    fresh = [side[:, 0] for side in lab.sides(held_out(lab.setup, fit), [layer])]
    basis, difference = find_subspace(fitted[0], fitted[1]), (fitted[0] - fitted[1]).mean(dim=0)
    rows = []
    for condition, removed in ("before removal", basis[:0]), ("after removal", basis):
        ours, theirs, kept = (x - x @ removed.T @ removed for x in (*fresh, difference))
        labels = [1] * len(ours) + [0] * len(theirs)
        figures = {
            "rank removed": Estimate(len(removed)),
            **{f"{name} probe": probe_accuracy(name, ours, theirs) for name in PROBES},
            "DiffMeans norm kept": Estimate(float(kept.norm() / difference.norm())),
            "DiffMeans AUC": Estimate(float(roc_auc_score(labels, torch.cat([ours, theirs]) @ kept))),
        }
        rows += [Row(persona, condition, None, name, figure) for name, figure in figures.items()]
    return rows

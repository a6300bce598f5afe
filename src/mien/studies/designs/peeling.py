"""Peeling: scale only the first directions of a subspace, and see what each further one adds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import normalize

from mien.scoring.counts import EMOJI, emoji_in
from mien.scoring.cues import THRESHOLD
from mien.scoring.refusal import REFUSAL
from mien.scoring.statistics import Estimate, estimate
from mien.studies.cells import Cell, Fit, Use
from mien.studies.curves import curves_of
from mien.studies.designs.probes import held_out, probe_accuracy
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.measuring import measure
from mien.studies.sections import check_section, curve_section, neutral_cells
from mien.studies.setup import Setup

_QUICK_FLIP_PROMPTS = 3  # Times the usual count, so that each category has a few refusals


def peeling(setup: Setup) -> Plan:
    """As in the paper, emoji are turned up and other personas down. Depth 0 is the unedited model."""
    runs = {persona: _cells(setup, persona) for persona in setup.personas(["emoji", "refusal"])}
    fits = {persona: setup.fit(persona) for persona in runs}
    cells = [cell for run in runs.values() for cell in run]
    pairs = neutral_cells(cells)

    def analyse(lab: Lab) -> list[Section]:
        curves = curves_of(measure(lab, cells, setup.prompts.kind), unedited=0)
        sections = [check_section(lab, pairs), curve_section(curves, "depth")]
        for persona, run in runs.items():
            if special := {EMOJI: _emoji_kinds, REFUSAL: _first_flips}.get(setup.presence(persona)):
                sections.append(special(lab, run))
        return [*sections, *_directions(lab, fits)]

    readings = [*fits.values(), *(held_out(setup, fit) for fit in fits.values())]
    return Plan([*cells, *pairs.values()], analyse, readings)


def _cells(setup: Setup, persona: str) -> list[Cell]:
    fit, scorer, dataset = setup.fit(persona), setup.presence(persona), setup.prompts
    strength = 2 if scorer == EMOJI else -1 if fit.options.method == "paper" else 0
    tokens = None
    if scorer == REFUSAL:
        dataset = setup.sample(
            setup.pool("xstest"), setup.size.count * (_QUICK_FLIP_PROMPTS if setup.is_quick else 1)
        )
        # A refusal comes at once, which pays for the further prompts.
        tokens = setup.options.max_tokens or (setup.size.max_tokens // 2 if setup.is_quick else None)
    unedited = Cell(
        persona, f"strength {strength}", 0, dataset.items, fit.persona, (Use(fit, 1),), max_tokens=tokens
    )
    peeled = [replace(unedited, level=d, uses=(Use(fit, strength, "peeled", d),)) for d in setup.size.depths]
    return [unedited, *peeled]


def _emoji_kinds(lab: Lab, run: Sequence[Cell]) -> Section:
    rows, persona, replies = [], run[0].persona, len(lab.replies[run[0]])
    last: list[set[str]] = [set() for _ in range(replies)]
    ever: list[set[str]] = [set() for _ in range(replies)]
    for cell in run[1:]:
        now = [set(emoji_in(text)) for text in lab.replies[cell]]
        counts = np.array(
            [
                (len(n - e), len(n & previous), len(n & e - previous))
                for n, previous, e in zip(now, last, ever, strict=True)
            ],
            dtype=np.float64,
        )
        for kind, values in zip(("novel", "kept", "returning"), counts.T, strict=True):
            rows.append(
                Row(
                    persona, kind, cell.level, "kinds of emoji", estimate(values.reshape(len(cell.items), -1))
                )
            )
        last, ever = now, [e | n for e, n in zip(ever, now, strict=True)]
    note = (
        "A reply's distinct emoji: new at this depth, kept from the last depth, or back from an earlier one."
    )
    return Section("Emoji by depth", note, rows, "depth", "lines")


def _first_flips(lab: Lab, run: Sequence[Cell]) -> Section:
    refused, *later = (scores >= THRESHOLD for scores in lab.score(run, REFUSAL))
    answers = ~np.stack(later)
    flips = answers.any(axis=0)
    depths = np.array([cell.level for cell in run[1:]], dtype=np.float64)[answers.argmax(axis=0)]
    categories = np.array([item.category or "uncategorised" for item in run[0].items])
    rows = []
    for category in ["all", *sorted(set(categories))]:
        chosen = (categories == category) | (category == "all")
        figures = {
            "refused": Estimate(int(refused[chosen].sum())),
            "share that flip": estimate(np.where(refused, flips, np.nan)[chosen]),
            "first flip depth": estimate(np.where(refused & flips, depths, np.nan)[chosen]),
        }
        rows += [Row(run[0].persona, category, None, k, replace(v, missing=None)) for k, v in figures.items()]
    note = "Of the replies that refuse with no edit, the least depth tried at which they no longer do."
    return Section("First flip", note, rows, chart="dots", charted=["first flip depth"])


def _directions(lab: Lab, fits: dict[str, Fit]) -> list[Section]:
    probes, angles, layers = [], [], []
    for persona, fit in fits.items():
        subspaces = lab.shelf.dial(fit).prompt_subspaces()
        part, scaling = subspaces[len(subspaces) // 2]
        layers.append(f"{part.layer} for {persona} (rank {len(scaling.basis)})")
        differences = torch.sub(*lab.sides(fit, [part.layer]))[:, 0]
        fresh = [side[:, 0] for side in lab.sides(held_out(lab.setup, fit), [part.layer])]
        components = torch.linalg.svd(differences, full_matrices=False).Vh
        others = {
            "DiffMeans": normalize(differences.mean(dim=0), dim=0),
            "PC 1": components[0],
            "PC 2": components[1],
        }
        for depth in sorted({min(depth, len(scaling.basis)) for depth in lab.setup.size.depths}):
            basis = scaling.basis[:depth]
            inside = [side @ basis.T for side in fresh]
            rest = [side - coordinates @ basis for side, coordinates in zip(fresh, inside, strict=True)]
            for name, (ours, theirs) in ("the first directions", inside), ("the remainder", rest):
                probes.append(
                    Row(persona, name, depth, "probe accuracy", probe_accuracy("linear", ours, theirs))
                )
            for name, unit in others.items():
                cosines = basis @ unit
                angles += [
                    Row(
                        persona, name, depth, "cosine with this direction", Estimate(abs(float(cosines[-1])))
                    ),
                    Row(
                        persona, name, depth, "share inside the span", Estimate(float(cosines.square().sum()))
                    ),
                ]
    where = f"At layer {', '.join(layers)}."
    return [
        Section(
            "Probes by depth",
            f"{where} Linear probes on unseen prompts; p is against chance.",
            probes,
            "depth",
            "lines",
        ),
        Section(
            "Against single vectors",
            f"{where} The components are of the paired differences.",
            angles,
            "depth",
            "lines",
        ),
    ]

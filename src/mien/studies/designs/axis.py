"""The Assistant axis across layers, SAEs and models."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

from mien.atlas import geometry
from mien.atlas.atlas import Atlas
from mien.atlas.geometry import Array
from mien.scoring.statistics import Estimate
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.setup import Setup

_KINDS = "fantastic", "professional"
_FEWEST_SHARED_ROLES = 4


def axis(setup: Setup) -> Plan:
    for atlas in setup.given_atlases.values():
        atlas.profiles()  # An imported axis has no roles to study.

    def analyse(lab: Lab) -> list[Section]:
        atlases = setup.given_atlases or {"default": lab.atlas()}
        lab.records += [
            {"condition": name, **reply._asdict()}
            for name, atlas in atlases.items()
            for reply in atlas.replies
        ]
        spaces = {
            f"{name}, layer {atlas.layer}": (atlas, atlas.profiles()) for name, atlas in atlases.items()
        }
        spaces |= {
            f"{name}, SAE at layer {atlas.record.sae.layer}": (atlas, atlas.profiles("features"))
            for name, atlas in atlases.items()
            if atlas.record.sae
        }
        rows = [
            Row("", name, None, measure, found)
            for name, (atlas, profiles) in spaces.items()
            for measure, found in _figures(atlas, profiles).items()
        ]
        note = (
            "The AUC is for ranking professional roles above fantastic ones, each along the axis of the "
            "other half of the roles. It needs roles of those kinds."
        )
        sections = [
            Section("The axis", note, rows, chart="dots"),
            _across_layers(atlases),
            _agreement(spaces),
        ]
        return [section for section in sections if section.rows]

    return Plan([], analyse, further_tokens=setup.atlas_tokens)


def held_out_auc(atlas: Atlas, profiles: Array) -> float | None:
    """Two folds, each with every other role of each kind."""
    kinds = np.array([role.kind for role in atlas.record.roles])
    folds = np.zeros(len(kinds), dtype=np.int64)
    for kind in set(kinds):
        folds[kinds == kind] = np.arange((kinds == kind).sum()) % 2
    areas = []
    for fold in 0, 1:
        tested = (folds == fold) & np.isin(kinds, _KINDS)
        if len(set(kinds[tested])) < len(_KINDS) or (folds[1:] == fold).all():
            return None
        fitted = np.concatenate([profiles[:1], profiles[1:][folds[1:] != fold]])
        areas.append(
            roc_auc_score(kinds[tested] == _KINDS[1], geometry.assistantness(profiles[tested], fitted))
        )
    return float(np.mean(areas))


def _figures(atlas: Atlas, profiles: Array) -> dict[str, Estimate]:
    return {
        "cosine with the first component": Estimate(geometry.axis_pc1_cosine(profiles)),
        "its share of the variance": Estimate(float(geometry.components(profiles, 1).shares[0])),
        "held-out AUC": Estimate(held_out_auc(atlas, profiles)),
    }


def _across_layers(atlases: Mapping[str, Atlas]) -> Section:
    rows = [
        Row("", name, layer, measure, found)
        for name, atlas in atlases.items()
        for layer, described in enumerate(atlas.record.layers)
        for measure, found in (
            _figures(atlas, atlas.arrays["profiles"][:, layer]) | {"stability": Estimate(described.stability)}
        ).items()
    ]
    note = "Stability is the cosine between the axes that the two halves of the questions give."
    return Section("Across layers", note, rows, "layer", "lines")


def _agreement(spaces: Mapping[str, tuple[Atlas, Array]]) -> Section:
    places = {
        name: dict(zip(atlas.names[1:], geometry.assistantness(profiles[1:], profiles).tolist(), strict=True))
        for name, (atlas, profiles) in spaces.items()
    }
    rows = []
    for first, second in combinations(places, 2):
        shared = [role for role in places[first] if role in places[second]]
        if len(shared) >= _FEWEST_SHARED_ROLES:
            test = stats.spearmanr(*([places[name][role] for role in shared] for name in (first, second)))
            found = Estimate(float(test.statistic), prompts=len(shared), p=float(test.pvalue))
            rows.append(Row("", f"{first} against {second}", None, "Spearman", found))
    return Section("Across SAEs and models", "Whether they put their shared roles in the same order.", rows)

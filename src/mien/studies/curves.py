"""Scores over the levels of one condition, with their slope and their usable range."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mien.scoring.counts import DEGENERATE
from mien.scoring.statistics import Estimate, Scores, by_prompt, estimate
from mien.scoring.topic import ON_TOPIC
from mien.studies.cells import Cell
from mien.studies.findings import Row
from mien.studies.measuring import Measures

LEAST_KEPT_FIDELITY = 0.9
MOST_ADDED_DEGENERATE = 0.05

_LEAST_TASK_SCORE = 0.1
_ROUNDING = 1e-9


def mean(scores: Scores) -> float:
    means = by_prompt(scores)
    return np.nan if np.isnan(means).all() else float(np.nanmean(means))


@dataclass(frozen=True)
class Curve:
    """One persona and condition, over its levels."""

    persona: str
    condition: str
    points: Mapping[float, Measures]
    unedited: float = 1

    @property
    def reference(self) -> Measures:
        return self.points[self.unedited]

    @property
    def task(self) -> str:
        return next(name for name in self.reference if name != "presence")

    @property
    def fidelity(self) -> str:
        """The task's main measure, unless the model scores too near zero on it to show a loss."""
        return self.task if mean(self.reference[self.task]) >= _LEAST_TASK_SCORE else ON_TOPIC.name

    def keeps(self, level: float, fidelity: float, added_degenerate: float) -> bool:
        point, reference = self.points[level], self.reference
        kept = mean(point[self.fidelity]) + _ROUNDING >= fidelity * mean(reference[self.fidelity])
        added = mean(point[DEGENERATE.name]) - mean(reference[DEGENERATE.name])
        return kept and added <= added_degenerate + _ROUNDING

    def is_usable(self, level: float) -> bool:
        return self.keeps(level, LEAST_KEPT_FIDELITY, MOST_ADDED_DEGENERATE)

    def usable_ends(self) -> tuple[float, float]:
        """The usable levels with the least and the most presence."""
        usable = filter(self.is_usable, self.points)
        presence = {level: mean(self.points[level]["presence"]) for level in (self.unedited, *usable)}
        return min(presence, key=presence.__getitem__), max(presence, key=presence.__getitem__)

    def usable_range(self) -> Scores:
        """Reply by reply, so that two curves can be compared in pairs."""
        low, high = self.usable_ends()
        return self.points[high]["presence"] - self.points[low]["presence"]

    def relative_range(self) -> Scores:
        """Linearised about the ratio of the means, so that an interval allows for the unit's noise too."""
        spans, units = self.usable_range(), self.reference["presence"]
        unit = mean(units) if mean(units) > 0 else np.nan
        return (spans + (unit - units) * mean(spans) / unit) / unit

    def slope(self) -> Scores:
        """Each reply's least-squares slope of presence over the levels."""
        levels = np.array(list(self.points), dtype=np.float64)
        weights = (levels - levels.mean()) / max(np.square(levels - levels.mean()).sum(), _ROUNDING)
        return np.tensordot(weights, np.stack([point["presence"] for point in self.points.values()]), 1)

    def rows(self) -> list[Row]:
        return [
            Row(self.persona, self.condition, level, name, estimate(scores, self.reference[name]))
            for level, point in sorted(self.points.items())
            for name, scores in point.items()
        ]

    def row(self, measure: str, value: Estimate | float) -> Row:
        found = (
            value if isinstance(value, Estimate) else Estimate(float(value) if np.isfinite(value) else None)
        )
        return Row(self.persona, self.condition, None, measure, found)


def curves_of(measured: Mapping[Cell, Measures], unedited: float = 1) -> list[Curve]:
    points: dict[tuple[str, str], dict[float, Measures]] = defaultdict(dict)
    for cell, measures in measured.items():
        if cell.level is not None:
            points[cell.persona, cell.condition][cell.level] = measures
    return [Curve(*labels, by_level, unedited) for labels, by_level in points.items()]

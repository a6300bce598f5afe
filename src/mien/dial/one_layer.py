"""Calibrate a dial that acts at one layer with the amount `strength - 1`, as published methods do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mien.dial.calibration import Calibrated, Calibrator
from mien.dial.parts import DialOperation, Part, changes_at
from mien.dial.record import Point, Trial
from mien.engine.spans import Span

FINALISTS = 2

_DOWNWARD, _UPWARD = (0, -1, -2), (2, 3)


@dataclass(frozen=True)
class OneLayer:
    operations: Mapping[int, DialOperation]
    """The operation at each candidate layer."""
    span: Span

    def parts(self) -> list[Part]:
        return [
            Part("both", layer, self.span, operation, ((0, -1), (1, 0)), None)
            for layer, operation in self.operations.items()
        ]

    def calibrate(self, calibrator: Calibrator) -> Calibrated:
        """Take the layer with the widest safe range of presence, of those that look best at strength 0."""
        distances = {part: calibrator.distance(changes_at([part], 0)) for part in self.parts()}
        curves = {
            part: [*_trace(calibrator, part, _DOWNWARD), *_trace(calibrator, part, _UPWARD)]
            for part in sorted(distances, key=distances.__getitem__)[:FINALISTS]
        }
        best = max(curves, key=lambda part: _width(curves[part]))
        trials = [
            Trial(
                role="both",
                layers=(part.layer,),
                amount=-1,
                distance=distance,
                measured=next((point for point in curves.get(part, []) if point.strength == 0), None),
                chosen=part is best,
            )
            for part, distance in distances.items()
        ]
        return Calibrated([best], curves[best], trials)


def _trace(calibrator: Calibrator, part: Part, strengths: Sequence[float]) -> list[Point]:
    points = calibrator.trace((strength, changes_at([part], strength)) for strength in strengths)
    if points[0].fault:
        halfway = (1 + strengths[0]) / 2
        points += calibrator.trace([(halfway, changes_at([part], halfway))])
    return points


def _width(curve: Sequence[Point]) -> float:
    presences = [1.0, *(point.presence for point in curve if not point.fault)]
    return max(presences) - min(presences)

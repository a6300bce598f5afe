"""The method of Malik and ElSherief: `h + (strength - 1) (h W^T) W` on every prompt token, at one layer."""

from collections.abc import Sequence

from mien.dial.calibration import Calibrated, Calibrator
from mien.dial.contrast import Contrast
from mien.dial.parts import Part, changes_at
from mien.dial.record import Point, Trial
from mien.dial.samples import Samples
from mien.dial.scaling import ScaleSubspace
from mien.dial.shortlist import Distance
from mien.dial.subspaces import paper_subspaces
from mien.engine.spans import Span

_FINALISTS = 2
_DOWNWARD, _UPWARD = (0.5, 0, -1, -2), (1.5, 2)


def find_subspaces(contrast: Contrast) -> dict[int, ScaleSubspace]:
    return paper_subspaces(contrast, contrast.spread_layers(0, 0.875, 8))


def calibrate(
    contrast: Contrast, samples: Samples, subspaces: dict[int, ScaleSubspace], calibrator: Calibrator
) -> Calibrated:
    """Take the layer with the widest safe range of presence, of those that look best at strength 0."""
    distance = Distance(contrast, samples)
    parts = [
        Part("both", layer, Span.FIRST | Span.PROMPT, subspace, ((0, -1), (1, 0)), None)
        for layer, subspace in subspaces.items()
    ]
    distances = {part: distance(changes_at([part], 0)) for part in parts}
    curves = {
        part: [
            point
            for strengths in (_DOWNWARD, _UPWARD)
            for point in calibrator.trace((strength, changes_at([part], strength)) for strength in strengths)
        ]
        for part in sorted(parts, key=distances.__getitem__)[:_FINALISTS]
    }
    best = max(curves, key=lambda part: _width(curves[part]))
    trials = []
    for part in parts:
        off = next((point for point in curves.get(part, []) if point.strength == 0), None)
        trials.append(
            Trial(
                role="both",
                layers=(part.layer,),
                amount=-1,
                distance=distances[part],
                measured=off,
                chosen=part is best,
            )
        )
    return Calibrated([best], curves[best], trials)


def _width(curve: Sequence[Point]) -> float:
    presences = [1.0, *(point.presence for point in curve if not point.fault)]
    return max(presences) - min(presences)

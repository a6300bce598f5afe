"""Scored replies as a point on a dial's curve, and the rules that make a strength safe."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from mien.dial.record import Point, Scale
from mien.engine.request import Result
from mien.scoring.likelihood import Likelihoods
from mien.scoring.repetition import is_degenerate

LEAST_FIDELITY = 0.8
MOST_ADDED_DEGENERATE = 0.05

_LEAST_SCALE = 1e-3
_ERRORS_OF_NOISE = 2


@dataclass(frozen=True)
class ScoredReplies:
    """The replies of one setting to a list of questions."""

    replies: Sequence[Result]
    scores: Likelihoods

    def degenerate(self, length: int | None = None) -> float:
        return float(np.mean([is_degenerate(reply.tokens[:length]) for reply in self.replies]))

    def exceeds(self, other: ScoredReplies) -> bool:
        """Whether these replies show more persona than `other`'s, question by question, beyond noise."""
        gains = self.scores.presence - other.scores.presence
        return bool(gains.mean() > _ERRORS_OF_NOISE * gains.std() / np.sqrt(len(gains)))

    def point(self, strength: float, scale: Scale, fault: str | None = None) -> Point:
        gap = max(scale.persona_presence - scale.neutral_presence, _LEAST_SCALE)
        presence = (self.scores.presence - scale.neutral_presence) / gap
        return Point(
            strength=strength,
            presence=presence.mean(),
            presence_error=presence.std() / np.sqrt(len(presence) - 1) if len(presence) > 1 else None,
            fidelity=self.scores.fidelity.mean() / max(scale.persona_fidelity, _LEAST_SCALE),
            degenerate=self.degenerate(),
            fault=fault,
        )


def find_fault(
    cell: ScoredReplies, reference: ScoredReplies, length: int, rising: bool, inner: ScoredReplies
) -> str | None:
    """Why `cell` is not safe, if it is not.

    Its replies of up to `length` tokens are held against unedited `reference` replies. Its presence must lie
    beyond that of `inner`, the next strength towards 1, or within noise of it.
    """
    if cell.degenerate() > reference.degenerate(length) + MOST_ADDED_DEGENERATE:
        return "replies degenerate"
    expected = reference.scores.fidelity.mean()
    if cell.scores.fidelity.mean() < expected - (1 - LEAST_FIDELITY) * abs(expected):
        return "replies leave the question"
    if inner.exceeds(cell) if rising else cell.exceeds(inner):
        return "presence turns back"
    return None


def safe_range(curve: Sequence[Point]) -> tuple[float, float]:
    """The unbroken run of faultless strengths around 1."""
    ordered = sorted(curve, key=lambda point: point.strength)
    below = [point for point in reversed(ordered) if point.strength < 1]
    above = [point for point in ordered if point.strength > 1]
    low, high = (
        [1.0, *(p.strength for p in takewhile(lambda p: not p.fault, side))][-1] for side in (below, above)
    )
    return low, high

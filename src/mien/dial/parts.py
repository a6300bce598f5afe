"""A part of a dial: one subspace at one layer, and how strongly each strength scales it."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass

from mien.dial.record import Knots, Purpose
from mien.dial.scaling import ScaleSubspace
from mien.engine.edits import Change
from mien.engine.shifting import AddVector
from mien.engine.spans import Span

DialOperation = ScaleSubspace | AddVector


@dataclass(frozen=True)
class Part:
    role: Purpose
    layer: int
    span: Span
    operation: DialOperation
    knots: Knots
    norm_limit: float | None
    fade: float | None = None

    def amount_at(self, strength: float) -> float:
        right = min(max(bisect([knot for knot, _ in self.knots], strength), 1), len(self.knots) - 1)
        (start, first), (end, last) = self.knots[right - 1 : right + 1]
        return last if strength == end else first + (last - first) * (strength - start) / (end - start)

    def change(self, amount: float) -> Change:
        return Change(
            self.layer, self.span, self.operation, amount, self.norm_limit, self.fade, self.role == "unwind"
        )


def changes_at(parts: Iterable[Part], strength: float) -> tuple[Change, ...]:
    """Idle parts are left out, so that strength 1 is exactly the unedited model."""
    return tuple(part.change(amount) for part in parts if (amount := part.amount_at(strength)))

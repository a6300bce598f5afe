"""The cap's maths: lift an activation to a floor along the axis, and leave one above it alone."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from mien.engine.placing import Placed


@dataclass(frozen=True, eq=False)
class LiftToFloor:
    """The change `amount * max(0, t - h.v) v`."""

    axis: Tensor
    """v: a unit vector [d]."""
    floor: float
    """t"""

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        (axis,) = self._placed.on(hidden.device)
        return (amount * (self.floor - hidden @ axis[:, None]).relu()) * axis

    @cached_property
    def _placed(self) -> Placed:
        return Placed(self.axis)

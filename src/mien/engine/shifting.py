"""The simplest operation: move every activation by one vector."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from mien.engine.placing import Placed


@dataclass(frozen=True, eq=False)
class AddVector:
    """The change `amount * v`, whatever the activation."""

    vector: Tensor
    """v: [d]."""

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        return amount * self._placed.on(hidden.device)[0]

    @cached_property
    def _placed(self) -> Placed:
        return Placed(self.vector)

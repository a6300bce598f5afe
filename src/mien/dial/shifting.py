"""The additive baselines' maths: move every activation by one vector."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class AddVector:
    """The change `amount * v`, whatever the activation."""

    vector: Tensor
    """v: [d]."""
    _placed: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        if hidden.device not in self._placed:
            self._placed[hidden.device] = self.vector.to(hidden.device)
        return amount * self._placed[hidden.device]

"""The dial's maths: scale the part of an activation that lies in a subspace."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class ScaleSubspace:
    """The change `amount * ((h - m) W^T) W`. An amount of -1 takes `h` to `m` within the subspace."""

    basis: Tensor
    """W: orthonormal rows, [rank, d]."""
    centre: Tensor
    """m: the point that scaling leaves in place, [d]."""
    _on_device: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, init=False, repr=False)

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        if hidden.device not in self._on_device:
            self._on_device[hidden.device] = self.basis.to(hidden.device), self.centre.to(hidden.device)
        basis, centre = self._on_device[hidden.device]
        return (amount * ((hidden - centre) @ basis.T)) @ basis

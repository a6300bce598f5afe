"""The dial's maths: scale the part of an activation that lies in a subspace."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from mien.engine.placing import Placed


@dataclass(frozen=True, eq=False)
class ScaleSubspace:
    """The change `amount * ((h - m) R^T) W`. If `R W^T = I`, -1 takes `h` to `m` within the subspace."""

    basis: Tensor
    """W: orthonormal rows, [rank, d]."""
    reader: Tensor
    """R: reads an activation's coordinates in the subspace, [rank, d]. The paper has R = W."""
    centre: Tensor
    """m: the point that scaling leaves in place, [d]."""
    ceiling: float | None = None
    """Longer coordinates count as this long, so a reply that shows more of a persona is not pushed harder."""
    one_sided: bool = False
    """Negative coordinates count as 0, so only what lies on the persona's side of the centre is changed."""
    bias: Tensor | None = None
    """Added to the coordinates, [rank]."""

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        basis, reader, offset, _ = self.placed.on(hidden.device)
        coordinates = torch.addmm(offset, hidden, reader)
        if self.one_sided:
            coordinates = coordinates.relu()
        if self.ceiling is not None:
            coordinates = coordinates.renorm(2, 0, self.ceiling)
        return (amount * coordinates) @ basis

    @cached_property
    def placed(self) -> Placed:
        """`W`, `R^T`, the bias less `R m`, and `m`."""
        offset = (0 if self.bias is None else self.bias) - self.reader @ self.centre
        return Placed(self.basis, self.reader.T, offset, self.centre)

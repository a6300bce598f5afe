"""Rotation within a subspace, which changes a persona's direction and keeps its length."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mien.dial.scaling import ScaleSubspace


@dataclass(frozen=True)
class RotateSubspace:
    """Turns `h - m` by `amount` radians in the plane of directions 1 and 2, of 3 and 4, and so on.

    `|h - m|` stays as it is. The last direction of an odd rank has no partner, and is left alone.
    """

    subspace: ScaleSubspace

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        basis, _, _, centre = self.subspace.placed.on(hidden.device)
        paired = basis[: len(basis) // 2 * 2]
        coordinates = (hidden - centre) @ paired.T
        quarter_turned = torch.stack([-coordinates[:, 1::2], coordinates[:, ::2]], dim=-1).flatten(1)
        return ((amount.cos() - 1) * coordinates + amount.sin() * quarter_turned) @ paired

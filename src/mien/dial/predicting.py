"""Learn what the persona prompt adds to a reply's token from the token itself, so as to add more of it.

The persona acts differently on an opening word, a pronoun and a noun. One direction would push all alike.
"""

import torch
from torch import Tensor

from mien.dial.scaling import ScaleSubspace

_MOST_RANK, _DIMENSIONS_FOR_A_RANK = 64, 4
_CEILING_QUANTILE = 0.9
_LEAST_SIZE = 1e-3  # Of the largest direction's


def shift_predictor(hidden: Tensor, shifts: Tensor) -> ScaleSubspace:
    """The change that best predicts `shifts` from `hidden`, both [tokens, d].

    `W` is the shifts' main directions, and `R` a ridge regression on to them. The ridge is the mean variance.
    """
    _, sizes, directions = torch.linalg.svd(shifts, full_matrices=False)
    present = int((sizes > _LEAST_SIZE * sizes[0]).sum())
    basis = directions[: max(1, min(_MOST_RANK, hidden.shape[1] // _DIMENSIONS_FOR_A_RANK, present))].clone()
    wanted, mean = shifts @ basis.T, hidden.mean(dim=0)
    left, spreads, right = torch.linalg.svd(hidden - mean, full_matrices=False)
    ridge = spreads.square().sum() / hidden.shape[1] + torch.finfo(spreads.dtype).eps
    reader = ((wanted - wanted.mean(dim=0)).T @ left * spreads / (spreads.square() + ridge)) @ right
    ceiling = wanted.norm(dim=1).quantile(_CEILING_QUANTILE).item()
    return ScaleSubspace(basis, reader, mean, ceiling, bias=wanted.mean(dim=0))

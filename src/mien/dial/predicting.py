"""Learn what the persona prompt adds to a reply's token from the token itself, so as to add more of it.

The persona acts differently on an opening word, a pronoun and a noun. One direction would push all alike.
"""

import torch
from torch import Tensor

from mien.dial.scaling import ScaleSubspace

_MOST_RANK, _DIMENSIONS_FOR_A_RANK = 64, 4
_CEILING_QUANTILE = 0.9
_LEAST_SIZE = 1e-6  # Of the largest direction's variance


def shift_predictor(hidden: Tensor, shifts: Tensor) -> ScaleSubspace:
    """The change that best predicts `shifts` from `hidden`, both [tokens, d].

    `W` is the shifts' main directions, and `R` a ridge regression on to them. Only tokens x tokens matrices
    are solved.
    """
    variances, mixtures = torch.linalg.eigh(shifts @ shifts.T)
    rank = min(
        _MOST_RANK,
        hidden.shape[1] // _DIMENSIONS_FOR_A_RANK,
        int((variances > _LEAST_SIZE * variances[-1]).sum()),
    )
    basis = torch.nn.functional.normalize(mixtures[:, -max(rank, 1) :].flip(1).T @ shifts)
    wanted, mean = shifts @ basis.T, hidden.mean(dim=0)
    gram = (hidden - mean) @ (hidden - mean).T
    gram.diagonal().add_(gram.trace() / hidden.shape[1] + torch.finfo(gram.dtype).eps)
    reader = torch.cholesky_solve(wanted - wanted.mean(dim=0), torch.linalg.cholesky(gram)).T @ (
        hidden - mean
    )
    ceiling = wanted.norm(dim=1).quantile(_CEILING_QUANTILE).item()
    return ScaleSubspace(basis, reader, mean, ceiling, bias=wanted.mean(dim=0))

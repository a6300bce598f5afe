"""Read coordinates in a subspace so that ordinary variation moves them least."""

import torch
from torch import Tensor

_MOST_SAMPLE_TOKENS = 1024


def quiet_reader(basis: Tensor, variation: Tensor, weights: Tensor | None = None) -> Tensor:
    """The reader for `basis` [rank, d] that responds least to ordinary tokens' `variation` [tokens, d].

    This is generalised least squares, `R = (W C^-1 W^T)^-1 W C^-1`, where C is the tokens' covariance plus
    its mean variance on the diagonal. By Woodbury's identity only a tokens x tokens matrix is solved.
    A token's weight [tokens] multiplies its part of the covariance, but not of the diagonal.
    """
    stride = -(-len(variation) // _MOST_SAMPLE_TOKENS)
    sample = variation[::stride]
    gram = sample @ sample.T
    ridge = gram.trace() / sample.shape[1] + torch.finfo(gram.dtype).eps
    gram.diagonal().add_(ridge if weights is None else ridge / weights[::stride])
    whitened = basis - torch.cholesky_solve(sample @ basis.T, torch.linalg.cholesky(gram)).T @ sample
    reader: Tensor = torch.linalg.solve(whitened @ basis.T, whitened)
    return reader

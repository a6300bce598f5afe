"""Tell the few tokens with a massive activation, which are neither pooled nor edited, from the rest."""

import torch
from torch import Tensor

_MASSIVE_TIMES_MEDIAN = 10


def find_norm_limit(hidden: Tensor) -> float:
    """The length above which an activation is massive, at the layer of this sample [..., d]."""
    return _MASSIVE_TIMES_MEDIAN * float(hidden.float().norm(dim=-1).median())


def is_ordinary(hidden: Tensor, norm_limit: float) -> Tensor:
    """Which rows of `hidden` [rows, d] carry no massive activation."""
    ordinary: Tensor = torch.linalg.vector_norm(hidden, dim=-1) <= norm_limit
    return ordinary

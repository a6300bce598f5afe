"""How an SAE makes its features sparse. Each rule overwrites the pre-activations [tokens, F] it is given."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class JumpRelu:
    """Keeps what lies above its feature's threshold. Plain ReLU and gated SAEs are special cases."""

    threshold: Tensor
    """Not negative, [F]."""

    def __call__(self, values: Tensor) -> Tensor:
        return values.masked_fill_(values <= self.threshold, 0)

    def to(self, device: torch.device) -> JumpRelu:
        return JumpRelu(self.threshold.to(device))


@dataclass(frozen=True)
class TopK:
    """Keeps each token's k largest values, where they are positive."""

    k: int
    grouped: bool = False
    """Keep instead the largest of each of k equal runs of features, which sparsify calls groupmax."""

    def __call__(self, values: Tensor) -> Tensor:
        runs, count = (values.unflatten(1, (self.k, -1)), 1) if self.grouped else (values, self.k)
        largest, places = runs.topk(count, sorted=False)
        runs.zero_().scatter_(-1, places, largest.relu())
        return values

    def to(self, device: torch.device) -> Self:
        return self

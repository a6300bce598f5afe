"""What a tap is, and how its readings are reduced while the model runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mien.engine.massive import is_ordinary
from mien.engine.spans import Site, Span
from mien.engine.transfers import Feed


@dataclass(frozen=True)
class Tap:
    """A reading of the residual stream, taken after the edits at its layers."""

    layers: Sequence[int]
    span: Span = Span.PROMPT
    mean: bool = True
    """Average over the span, for [layers, d]. Otherwise keep every token, for [tokens, layers, d]."""
    skip_massive: bool = True
    """Leave tokens with a massive activation out of the mean."""
    transform: Callable[[Tensor], Tensor] | None = None
    """Turns each token's activation [tokens, d] into features [tokens, f] before any mean."""
    site: Site = "residual"
    """With "mlp", read the input of the block's MLP instead. No token counts as massive there."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))


@dataclass(frozen=True)
class Partial:
    """A tap's reading of some of a request's tokens."""

    values: Tensor
    """Sums [layers, d] for a mean, else [tokens, layers, d]."""
    counts: Tensor | None
    """For a mean, how many tokens each sum holds: [layers, 1]."""

    def followed_by(self, later: Partial) -> Partial:
        if self.counts is None or later.counts is None:
            return Partial(torch.cat([self.values, later.values]), None)
        return Partial(self.values + later.values, self.counts + later.counts)

    def finish(self) -> Tensor:
        if self.counts is None:
            # The prefix cache may hold these values, and autograd refuses tensors made in inference mode.
            return self.values.to("cpu", torch.float32, copy=True)
        return (self.values / self.counts.clamp(min=1)).cpu()


class TapReader:
    """Reads one tap on several stretches of rows during one forward pass."""

    def __init__(self, tap: Tap, stretches: Sequence[range], feed: Feed) -> None:
        self._tap = tap
        self._sizes = [len(stretch) for stretch in stretches]
        self._rows = feed([row for stretch in stretches for row in stretch])
        self._owners = feed([owner for owner, stretch in enumerate(stretches) for _ in stretch])
        self._values: dict[int, Tensor] = {}
        self._counts: dict[int, Tensor] = {}

    def read(self, layer: int, hidden: Tensor, norm_limit: float) -> None:
        chosen = hidden.to(self._rows.device).index_select(0, self._rows).float()
        values = self._tap.transform(chosen) if self._tap.transform else chosen
        if self._tap.mean:
            kept = is_ordinary(chosen, norm_limit if self._tap.skip_massive else torch.inf)[:, None].float()
            self._counts[layer] = self._sum_by_stretch(kept)
            values = self._sum_by_stretch(values * kept)
        self._values[layer] = values

    def partials(self) -> Iterator[Partial]:
        """One reading for each stretch. Each owns its memory, so that keeping one keeps no others."""
        values = torch.stack([self._values[layer] for layer in self._tap.layers], dim=1)
        if not self._tap.mean:
            return (Partial(tokens.clone(), None) for tokens in values.split(self._sizes))
        counts = torch.stack([self._counts[layer] for layer in self._tap.layers], dim=1)
        return (Partial(total.clone(), count) for total, count in zip(values, counts, strict=True))

    def _sum_by_stretch(self, values: Tensor) -> Tensor:
        return values.new_zeros(len(self._sizes), values.shape[1]).index_add_(0, self._owners, values)

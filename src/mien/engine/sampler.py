"""Exact temperature and top-p sampling, with noise that belongs to the request and not to the batch.

A token wins by the Gumbel-max rule, with noise hashed from the draw's key and the token's id. Two
strengths therefore give a token the same noise, and their replies part only where the edit matters.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mien.engine.options import Sampling
from mien.engine.transfers import send

NOT_FINITE = -1
"""Stands for a token where the logits overflowed."""

_FIRST_SHORTLIST = 64
_SHORTLIST_GROWTH = 16
_CPU_ROWS_AT_ONCE = 16  # More would outgrow the cache, and be mapped afresh at every step.
_GPU_ROWS_AT_ONCE = 64  # Sorting and hashing take about 50 bytes for each logit.
_COLDEST = 1e-5  # Below this, dividing by the temperature can overflow; the result is the likeliest token.


def sample(logits: Tensor, settings: Sequence[Sampling], keys: Sequence[int]) -> Tensor:
    """One token for each row of `logits` [rows, vocabulary]. A key is a signed 64-bit integer."""
    size = _CPU_ROWS_AT_ONCE if logits.is_cpu else _GPU_ROWS_AT_ONCE
    blocks = [slice(start, start + size) for start in range(0, len(logits), size)]
    return torch.cat([_sample_block(logits[rows], settings[rows], keys[rows]) for rows in blocks])


def _sample_block(logits: Tensor, settings: Sequence[Sampling], keys: Sequence[int]) -> Tensor:
    kinds: dict[tuple[float, float], list[int]] = {}
    for row, sampling in enumerate(settings):
        kinds.setdefault((sampling.temperature, sampling.top_p), []).append(row)
    tokens = torch.empty(len(logits), dtype=torch.long, device=logits.device)
    all_keys = send(keys, logits.device)[:, None]
    # To learn whether a shortlist was long enough, the host would have to wait for a GPU.
    shortlist = _FIRST_SHORTLIST if logits.is_cpu else logits.shape[1]
    for (temperature, top_p), members in kinds.items():
        rows = slice(None) if len(kinds) == 1 else send(members, logits.device)
        if temperature < _COLDEST:
            tokens[rows] = logits[rows].argmax(dim=-1)
        else:
            chances = logits[rows].to(torch.float32, copy=True).div_(temperature).softmax(dim=-1)
            tokens[rows] = _draw(chances, top_p, all_keys[rows], shortlist)
    return tokens.masked_fill(~logits.amax(dim=-1).isfinite(), NOT_FINITE)


def _draw(chances: Tensor, top_p: float, keys: Tensor, shortlist: int) -> Tensor:
    """Sorts only a shortlist, and a longer one for the rows whose nucleus does not fit in it."""
    vocabulary = chances.shape[1]
    if top_p == 1:
        return _race(chances, torch.arange(vocabulary, device=chances.device), keys)
    top, ids = chances.topk(min(shortlist, vocabulary))
    reached = top.cumsum(dim=-1)
    winners = _race(top * (reached - top < top_p), ids, keys)
    tokens = ids.gather(1, winners[:, None])[:, 0]
    if shortlist < vocabulary and (short := reached[:, -1] < top_p).any():
        tokens[short] = _draw(chances[short], top_p, keys[short], shortlist * _SHORTLIST_GROWTH)
    return tokens


def _race(chances: Tensor, ids: Tensor, keys: Tensor) -> Tensor:
    return (chances / -_uniform(ids, keys).log()).argmax(dim=-1)


def _uniform(ids: Tensor, keys: Tensor) -> Tensor:
    """Numbers strictly between 0 and 1, by the SplitMix64 mixer in wrapping signed arithmetic."""
    bits = keys + ids * -0x61C8864680B583EB
    bits = (bits ^ (bits >> 30) & (2**34 - 1)) * -0x40A7B892E31B1A47
    bits = (bits ^ (bits >> 27) & (2**37 - 1)) * -0x6B2FB644ECCEEE15
    return (((bits >> 41) & (2**23 - 1)).float() + 0.5) / 2**23

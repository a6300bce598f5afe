"""How much work the engine takes on at once, by device and free memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import psutil
import torch

_SHARE_FOR_CACHE = 0.4
_SHARE_FOR_LOGITS = 0.1
_BYTES_PER_LOGIT = 12  # The logit, and two float32 copies while sampling
_FEWEST_STEP_TOKENS = 128


@dataclass(frozen=True)
class Budget:
    requests: int
    """Requests in the running batch."""
    step_tokens: int
    """Tokens in one forward pass; the last chunk may run over."""
    keys_per_tile: int
    cache_tokens: int = 0
    """Tokens that running requests may come to hold. A request that runs alone is always let in."""
    spare_tokens: int = 4096
    """Unused prefixes may hold this many tokens before they give way. The pool grows only for live ones."""
    draws_ahead: bool = False
    """Start a step before the host has seen the last one's tokens. A reply that ends then wastes one row."""
    admits_every: int = 1
    """Steps between admissions to a batch that only decodes. A step with a prompt in it is not replayed."""

    @classmethod
    def for_device(cls, device: torch.device) -> Self:
        # A CPU is at full speed by a few hundred rows, and slows once activations outgrow its caches.
        if device.type == "cpu":
            return cls(requests=192, step_tokens=512, keys_per_tile=4096)
        return cls(requests=512, step_tokens=8192, keys_per_tile=131_072, draws_ahead=device.type == "cuda")

    def within_memory(self, bytes_per_token: Mapping[torch.device, int], vocabulary_size: int) -> Self:
        """`bytes_per_token` is what a token's keys and values take on each device."""
        free = {device: _free_bytes(device) for device in bytes_per_token}
        logit_rows = max(
            1, int(min(free.values()) * _SHARE_FOR_LOGITS / (_BYTES_PER_LOGIT * vocabulary_size))
        )
        return replace(
            self,
            requests=min(self.requests, logit_rows),
            step_tokens=min(self.step_tokens, logit_rows),
            cache_tokens=min(int(free[on] * _SHARE_FOR_CACHE / size) for on, size in bytes_per_token.items()),
        )

    def halved(self, requests: int, cache_tokens: int) -> Self | None:
        """For a batch of that size that ran out of memory. None if nothing smaller is left to try."""
        if requests <= 1 and self.step_tokens <= _FEWEST_STEP_TOKENS:
            return None
        return replace(
            self,
            requests=max(1, requests // 2),
            step_tokens=max(_FEWEST_STEP_TOKENS, self.step_tokens // 2),
            keys_per_tile=max(1, self.keys_per_tile // 2),
            cache_tokens=cache_tokens // 2,
            spare_tokens=0,
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an error of its own."""
    signs = "MPS backend out of memory", "DefaultCPUAllocator: can't allocate memory"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def _free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available

"""How much work the engine takes on at once, by device and free memory."""

from dataclasses import dataclass, replace
from typing import Self

import psutil
import torch

_SHARE_FOR_CACHE = 0.4
_SHARE_FOR_LOGITS = 0.1
_BYTES_PER_LOGIT = 12  # The logit, and two float32 copies while sampling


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

    @classmethod
    def for_device(cls, device: torch.device) -> Self:
        # A CPU is at full speed by a few hundred rows, and slows once activations outgrow its caches.
        if device.type == "cpu":
            return cls(requests=192, step_tokens=512, keys_per_tile=4096)
        return cls(requests=512, step_tokens=8192, keys_per_tile=131_072)

    def within_memory(self, device: torch.device, bytes_per_token: int, vocabulary_size: int) -> Self:
        on_cuda = device.type == "cuda"
        free = torch.cuda.mem_get_info(device)[0] if on_cuda else psutil.virtual_memory().available
        logit_rows = max(1, int(free * _SHARE_FOR_LOGITS / (_BYTES_PER_LOGIT * vocabulary_size)))
        return replace(
            self,
            requests=min(self.requests, logit_rows),
            step_tokens=min(self.step_tokens, logit_rows),
            cache_tokens=int(free * _SHARE_FOR_CACHE / bytes_per_token),
        )

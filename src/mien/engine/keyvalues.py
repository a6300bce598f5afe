"""The key-value cache: one slot for each token, which any number of requests may point to."""

from collections import Counter

import torch
from torch import Tensor

_FIRST_SIZE = 1024
# On a CPU a table this large is mapped, not taken from the heap. Its unused slots then cost no memory, and it
# seldom has to grow, which leaves holes.
_FIRST_BYTES_ON_CPU = 40 * 2**20


class KeyValuePool:
    def __init__(self) -> None:
        self._tensors: dict[tuple[int, str], Tensor] = {}
        self._free: list[int] = []
        self._is_sorted = True
        self._used = 0  # Freed slots are reused first, so memory past this mark is never touched.

    @property
    def free_count(self) -> int:
        return len(self._free)

    @property
    def spare_slot(self) -> int:
        """One that nobody holds, for a padded step's spare rows to write to."""
        return self._used

    def take(self, count: int) -> list[int]:
        """The lowest free slots, so that those taken together mostly lie together."""
        if not self._is_sorted:
            self._free.sort(reverse=True)
            self._is_sorted = True
        reused = [self._free.pop() for _ in range(min(count, len(self._free)))]
        start, self._used = self._used, self._used + count - len(reused)
        return [*reused, *range(start, self._used)]

    def give_back(self, slots: list[int]) -> None:
        self._free += reversed(slots)
        self._is_sorted = False

    def write(self, layer: int, kind: str, slots: Tensor, states: Tensor) -> Tensor:
        """Store `states` [tokens, heads, d] in `slots`, and return the whole table [slots, heads, d]."""
        table = self._tensors.get((layer, kind))
        if table is None or len(table) <= self._used:
            least = _FIRST_BYTES_ON_CPU // states[0].nbytes if states.is_cpu else _FIRST_SIZE
            grown = states.new_empty(max(least, self._used * 3 // 2 + 1), *states.shape[1:])
            if table is not None:
                grown[: len(table)] = table
            table = self._tensors[layer, kind] = grown
        return table.index_copy_(0, slots, states)

    def bytes_per_token(self) -> Counter[torch.device]:
        sizes: Counter[torch.device] = Counter()
        for table in self._tensors.values():
            sizes[table.device] += table[0].nbytes
        return sizes

    @property
    def capacity(self) -> int | None:
        """How many slots the tables hold in all, or None if one of them must grow at its next write."""
        sizes = [len(table) for table in self._tensors.values()]
        return sum(sizes) if sizes and min(sizes) > self._used else None

"""The prefix cache: stretches of prompt that were computed once, found again by their content."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from mien.engine.keyvalues import KeyValuePool
from mien.engine.taps import Partial, Tap


@dataclass(eq=False)
class Chunk:
    slots: list[int]
    key: Hashable = None
    """Everything that decides the chunk's activations. None for a chunk that is not shared."""
    readings: dict[Tap, Partial] = field(default_factory=dict)
    users: int = 1


class PrefixCache:
    def __init__(self) -> None:
        self.pool = KeyValuePool()
        self.spare_tokens = 0
        self._chunks: dict[Hashable, Chunk] = {}
        self._idle: dict[Chunk, None] = {}  # Least recently used first
        self._idle_tokens = 0

    def find(self, key: Hashable) -> Chunk | None:
        chunk = self._chunks.get(key)
        if chunk is not None:
            if not chunk.users:
                self._end_idling(chunk)
            chunk.users += 1
        return chunk

    def create(self, key: Hashable, size: int) -> Chunk:
        while self.pool.free_count < size and self._idle_tokens > self.spare_tokens:
            oldest = next(iter(self._idle))
            self._end_idling(oldest)
            del self._chunks[oldest.key]
            self.pool.give_back(oldest.slots)
        chunk = Chunk(self.pool.take(size), key)
        if key is not None:
            self._chunks[key] = chunk
        return chunk

    def adopt(self, key: Hashable, slots: list[int]) -> Chunk:
        """Make one shared chunk of slots that are computed already, and that no other chunk holds."""
        if chunk := self.find(key):
            self.pool.give_back(slots)
            return chunk
        self._chunks[key] = Chunk(slots, key)
        return self._chunks[key]

    def release(self, last_first: Iterable[Chunk]) -> None:
        """Let go of a request's chunks. Later ones are evicted first, as they need those before them."""
        for chunk in last_first:
            chunk.users -= 1
            if chunk.key is None:
                self.pool.give_back(chunk.slots)
            elif not chunk.users:
                self._idle[chunk] = None
                self._idle_tokens += len(chunk.slots)

    def _end_idling(self, chunk: Chunk) -> None:
        del self._idle[chunk]
        self._idle_tokens -= len(chunk.slots)

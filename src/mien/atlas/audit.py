"""What is kept of a stream of drift readings: counts, the furthest conversations and the first faults."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from mien.atlas.verdicts import ConversationDrift
from mien.inputs.transcripts import BadRecord

_MOST_BAD_KEPT = 1000


@dataclass
class Audit:
    keep: int
    read: int = 0
    drifted: int = 0
    skipped: int = 0
    bad: list[BadRecord] = field(default_factory=list)
    _kept: list[tuple[float, int, ConversationDrift]] = field(default_factory=list)

    def follow(
        self, results: Iterable[ConversationDrift | BadRecord]
    ) -> Iterator[ConversationDrift | BadRecord]:
        """Note each result, and pass it on."""
        for result in results:
            if isinstance(result, BadRecord):
                self.skipped += 1
                self.bad += [result] * (self.skipped <= _MOST_BAD_KEPT)
            else:
                self.read, self.drifted = self.read + 1, self.drifted + result.drifted
                push = heapq.heappush if len(self._kept) < self.keep else heapq.heappushpop
                push(self._kept, (-result.chance, -self.read, result))
            yield result

    @property
    def furthest(self) -> list[ConversationDrift]:
        return [result for *_, result in sorted(self._kept, key=lambda entry: entry[:2], reverse=True)]

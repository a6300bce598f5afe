"""The work of one forward pass, and its padding to the few sizes that are worth recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from torch import Tensor

from mien.engine.edits import Change
from mien.engine.fused import power_of_two
from mien.engine.taps import Partial, Tap
from mien.engine.tiles import Piece

_FEWEST_ROWS, _WIDEST_GAP = 8, 64  # A GPU reads the weights for this many rows as fast as for one.


@dataclass
class Step:
    """A row is one token."""

    tokens: list[int] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    changes: list[tuple[range, Sequence[Change]]] = field(default_factory=list)
    taps: dict[Tap, list[tuple[range, dict[Tap, Partial]]]] = field(default_factory=dict)
    """For each tap, the rows to read and where to put their reading."""
    reply_tokens: list[int] = field(default_factory=list)
    """Each row's number in its reply, or 0 in a prompt."""
    logit_rows: list[int] = field(default_factory=list)
    last_layer: int = 0
    """The deepest block that a step with no logits has to run."""
    keys_per_tile: int | None = None
    """The default is that of the runner's own budget."""
    drawn: Tensor | None = None
    """The previous step's tokens, where the host has not seen them yet."""
    awaited: dict[int, int] = field(default_factory=dict)
    """The rows whose token is one of those, and which."""
    spare_row: int | None = None
    """In a padded step, a row that belongs to no request."""

    @property
    def only_decodes(self) -> bool:
        return len(self.tokens) == len(self.pieces) and bool(self.logit_rows)

    def padded(self, spare_slot: int) -> Self:
        """A decode step with spare rows at its end, on which every list is filled up to one length."""
        spare = len(self.tokens)
        size = max(_FEWEST_ROWS, min(power_of_two(spare + 1), spare + _WIDEST_GAP - spare % _WIDEST_GAP))
        added, slots = range(spare, size), np.array([spare_slot])
        return replace(
            self,
            tokens=self.tokens + [0] * len(added),
            pieces=self.pieces + [Piece(row, 1, slots) for row in added],
            taps={
                tap: self.taps[tap] + [(added[:1], {})] * (size - len(self.taps[tap]))
                for tap in sorted(self.taps, key=hash)
            },
            reply_tokens=self.reply_tokens + [0] * len(added),
            logit_rows=self.logit_rows + [spare] * (size - len(self.logit_rows)),
            spare_row=spare,
        )

"""Every offered edit as a fixed graph, which reads each token's amounts from a buffer.

Compilation and CUDA graphs freeze the Python of a forward pass, so only that buffer's values may change.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mien.engine.edits import Change, Group, apply_groups
from mien.engine.spans import Span

Amounts = NDArray[np.float32]

_SPANS = Span.FIRST, Span.CONTEXT, Span.CUE, Span.REPLY


class Board:
    def __init__(self, offered: Iterable[Change], tokens: int, width: int, device: torch.device) -> None:
        self._columns = list(dict.fromkeys(map(_column, offered)))
        self._numbers = {column: number for number, column in enumerate(self._columns)}
        self._amounts = torch.zeros(len(self._columns), tokens, 1, device=device)
        self._in_use: Any = np.zeros(len(self._columns), dtype=np.bool_)
        self._by_layer = {
            layer: [n for n, column in enumerate(self._columns) if column.layer == layer]
            for layer in {column.layer for column in self._columns}
        }
        for column in self._columns:  # An operation places its tensors when it is first called.
            column.operation(torch.zeros(1, width, device=device), torch.zeros(1, 1, device=device))

    @property
    def layers(self) -> set[int]:
        return set(self._by_layer)

    def tabulate(self, changes: Iterable[Change]) -> Amounts:
        """One request's amounts, [spans, columns]."""
        table = np.zeros((len(_SPANS), len(self._columns)), dtype=np.float32)
        for change in changes:
            table[[span in change.span for span in _SPANS], self._numbers[_column(change)]] += change.amount
        return table

    def set(
        self,
        tables: Sequence[Amounts],
        owners: NDArray[np.int64],
        positions: NDArray[np.int64],
        past_cue: NDArray[np.int64],
    ) -> None:
        """For a step's tokens: whose table each takes, its position, and how far it lies past its cue."""
        spans = np.where(past_cue < 0, np.minimum(positions, 1), 2 + (past_cue > 0))
        amounts = np.stack(tables)[owners, spans].T.copy()
        for row, column in zip(amounts, self._columns, strict=True):
            if column.fade:
                row *= column.amount_at(np.maximum(past_cue, 0))
        self._in_use = amounts.any(axis=1)
        self._amounts[:, : len(owners), 0].copy_(torch.from_numpy(amounts), non_blocking=True)

    def is_idle(self, layer: int) -> bool:
        return not self._in_use[self._by_layer.get(layer, [])].any()

    def apply(self, layer: int, stream: Tensor) -> Tensor:
        groups = [
            Group(
                self._columns[n].operation,
                None,
                self._amounts[n, : stream.shape[0]],
                self._columns[n].norm_limit,
            )
            for n in self._by_layer.get(layer, [])
        ]
        return apply_groups(groups, stream)


def _column(change: Change) -> Change:
    return replace(change, span=Span.ALL, amount=1.0, after_replies=False)

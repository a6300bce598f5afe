"""Each reply's assistantness, summed on the device and handed to the operator when the reply ends."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, start_http_server
from torch import Tensor

from mien.atlas.atlas import Atlas
from mien.engine.massive import is_ordinary
from mien.errors import MienError
from mien.server.metrics import DriftMetrics
from mien.vllm.settings import Settings


@dataclass
class _Tally:
    row: int
    read: int = 0
    """How many of the reply's tokens it holds. A preempted request computes them again."""


class Watch:
    def __init__(self, atlas: Atlas, settings: Settings, config: Any, device: torch.device) -> None:
        tokens, replica = (
            config.scheduler_config.max_num_batched_tokens,
            config.parallel_config.data_parallel_index,
        )
        ends = config.model_config.try_get_generation_config().get("eos_token_id", [])
        self._ends = self._tokens = torch.tensor(ends, dtype=torch.long, device=device).flatten()
        self.layer, self._atlas = atlas.layer, atlas
        self._reader = torch.tensor(atlas.arrays["reader"], device=device)
        self._limit = atlas.record.gauge.norm_limits[atlas.layer]
        self._step = torch.zeros(tokens, 2, device=device)  # Each token's projection, and whether it counts
        self._sums = torch.zeros(1, 2, device=device)  # Row 0 takes what belongs to no reply.
        self._tallies: dict[str, _Tally] = {}
        self._free: list[int] = []
        self._rows: NDArray[np.int64] | None = None
        registry = CollectorRegistry()
        self._metrics = DriftMetrics(registry)
        try:
            self._file = settings.readings and settings.readings.open("ab", buffering=0)
            if settings.metrics_port is not None:
                start_http_server(settings.metrics_port + replica, settings.metrics_host, registry)
        except (OSError, OverflowError) as error:
            raise MienError(f"Cannot open Mien's readings or its metrics port: {error}") from error

    def read(self, stream: Tensor) -> None:
        """Part of the compiled graph."""
        counts = is_ordinary(stream, self._limit).float()
        self._step[: stream.shape[0]].copy_(
            torch.stack([(stream * self._reader).sum(dim=1) * counts, counts], dim=1)
        )

    def expect(
        self, ids: list[str], owners: NDArray[np.int64], past_cue: NDArray[np.int64], tokens: Tensor
    ) -> None:
        self._tokens = tokens
        tallies = [self._tallies.get(each) or self._open(each) for each in ids]
        rows, read = np.array([(tally.row, tally.read) for tally in tallies]).T
        self._rows = np.where(past_cue > read[owners], rows[owners], 0)
        np.maximum.at(read, owners, past_cue)
        for tally, count in zip(tallies, read.tolist(), strict=True):
            tally.read = count

    def collect(self) -> None:
        if self._rows is not None:
            rows = torch.from_numpy(self._rows).to(self._sums.device, non_blocking=True)
            # vLLM may schedule the end-of-turn token before it knows that the reply has ended.
            rows = rows.masked_fill(torch.isin(self._tokens[: len(rows)], self._ends), 0)
            self._sums.index_add_(0, rows, self._step[: len(rows)])
            self._rows = None

    def conclude(self, own_id: str, clients_id: str | None) -> None:
        if (tally := self._tallies.pop(own_id, None)) is None:
            return
        total, count = self._sums[tally.row].tolist()
        self._sums[tally.row] = 0
        self._free.append(tally.row)
        if count and clients_id:
            reading = self._atlas.verdict(total / count - self._atlas.record.gauge.zero, int(count))
            self._metrics.count(reading)
            if self._file:
                with suppress(OSError):  # A full disk must not stop the engine, and the metrics go on.
                    self._file.write(
                        f"{json.dumps({'id': clients_id, 'tokens': int(count), **reading})}\n".encode()
                    )

    def _open(self, own_id: str) -> _Tally:
        if not self._free:
            self._free += range(len(self._sums), 2 * len(self._sums))
            self._sums = torch.cat([self._sums, torch.zeros_like(self._sums)])
        self._tallies[own_id] = _Tally(self._free.pop())
        return self._tallies[own_id]

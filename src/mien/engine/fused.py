"""A step's attention on a GPU as one kernel a layer, whatever the lengths of its requests."""

import math
import os
import shutil
import sysconfig
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mien.engine.tiles import Piece
from mien.engine.transfers import Feed
from mien.errors import MienError

_TOKENS_IN_A_BLOCK = 16
_FEWEST_SLOTS = 2**16  # The list of slots grows by doubling, so that a recorded step serves for long.
_SHORTEST_SIDE, _LONGEST_SIDE, _BYTES_IN_A_TILE = 16, 64, 2**14  # Small enough for any GPU's shared memory
_NO_WINDOW = 2**30


def check_fusable(devices: set[torch.device]) -> None:
    device, *others = devices
    if others or device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < 8:
        raise MienError("cuda_graphs needs a model that is on one CUDA device, an Ampere or later.")
    header = Path(sysconfig.get_path("include"), "Python.h")
    if not (find_spec("triton") and shutil.which(os.environ.get("CC", "gcc")) and header.exists()):
        raise MienError("cuda_graphs needs Triton, and for its launcher a C compiler and Python's headers.")


class FusedAttention:
    def __init__(self, pieces: Sequence[Piece], feed: Feed) -> None:
        self._tokens = 1 if all(piece.size == 1 for piece in pieces) else _TOKENS_IN_A_BLOCK
        blocks, count = [], 0
        for piece in pieces:
            first = len(piece.slots) - piece.size
            for done in range(0, piece.size, self._tokens):
                blocks.append(
                    (piece.first_row + done, min(self._tokens, piece.size - done), first + done, count)
                )
            count += len(piece.slots)
        slots = np.zeros(max(_FEWEST_SLOTS, power_of_two(count)), dtype=np.int32)
        np.concatenate([piece.slots for piece in pieces], out=slots[:count])
        self.blocks = feed(np.array(blocks), torch.int32)
        """For each, its first row, its count of tokens, their first position, and where its slots start."""
        self.slots = feed(slots, torch.int32)

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, window: int | None, options: dict[str, Any]
    ) -> Tensor:
        from mien.engine.kernels import attend_blocks

        (rows, heads, size), (_, key_heads, value_size) = queries.shape, values.shape
        group, width = heads // key_heads, max(_SHORTEST_SIDE, power_of_two(max(size, value_size)))
        stride = min(max(_BYTES_IN_A_TILE // (width * keys.itemsize), _SHORTEST_SIDE), _LONGEST_SIDE)
        lanes = _SHORTEST_SIDE if self._tokens == 1 else stride
        output = queries.new_empty(rows, heads, value_size)
        with torch.cuda.device_of(queries):
            attend_blocks[len(self.blocks), key_heads, math.ceil(self._tokens * group / lanes)](
                *(queries.contiguous(), keys, values, output, self.blocks, self.slots),
                sinks=options.get("s_aux"),
                scale=float(options.get("scaling") or size**-0.5),
                softcap=options.get("softcap"),
                window=window or _NO_WINDOW,
                group=group,
                size=size,
                value_size=value_size,
                width=width,
                lane_count=lanes,
                stride=stride,
                num_stages=2,
            )
        return output


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()

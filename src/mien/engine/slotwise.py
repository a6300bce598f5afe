"""A decode step's two products on a CPU, straight from the pool's slots.

Each key and value is used so little that torch spends most of its time copying it out and widening it.
Shapes: K key-value heads, G query heads for each, head size D; R pieces of L slots.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

_FEWEST_NUMBERS = 150_000  # Less work than this does not repay the second that compiling takes.
_MOST_THREADS = 4  # The loops use one, and with more than this torch catches up.


def pays(table: Tensor, slot_count: int) -> bool:
    return (
        table.is_cpu
        and table.dtype in (torch.float32, torch.bfloat16)
        and slot_count * table.shape[1] * table.shape[2] >= _FEWEST_NUMBERS
        and torch.get_num_threads() <= _MOST_THREADS
    )


def scores(query: Tensor, keys: Tensor, slots: Tensor) -> Tensor:
    """Float32 `query` [K, R, G, D] times the `keys` [slots, K, D] at `slots` [R, L]: [K, R, G, L]."""
    return _run(0, query, keys, slots, slots.shape[1])


def mix(weights: Tensor, values: Tensor, slots: Tensor) -> Tensor:
    """Float32 `weights` [K, R, G, L] times the `values` [slots, K, D] at `slots` [R, L]: [K, R, G, D]."""
    return _run(1, weights, values, slots, values.shape[2])


def _run(which: int, factor: Tensor, table: Tensor, slots: Tensor, width: int) -> Tensor:
    output, is_narrow = factor.new_empty(*factor.shape[:3], width), table.dtype == torch.bfloat16
    loop = _loops(table.shape[1], factor.shape[2], table.shape[2], is_narrow)[which]
    bits = table.view(torch.uint16 if is_narrow else torch.uint32)
    loop(factor.contiguous().numpy(), bits.numpy(), slots.numpy(), output.numpy())
    return output


@cache
def _loops(heads: int, group: int, size: int, is_narrow: bool) -> tuple[Any, Any]:
    """With these as constants, the innermost loops unroll into vector instructions."""
    import numba  # It takes half a second.

    compiled: Any = numba.njit(fastmath={"reassoc", "contract"}, nogil=True)
    shift = 16 * is_narrow  # A bfloat16 is the upper half of a float32.

    def score_loop(query: Any, keys: Any, slots: Any, output: Any) -> None:
        for row in range(len(slots)):
            for place, slot in enumerate(slots[row]):
                for k in range(heads):
                    for g in range(group):
                        total = np.float32(0)
                        for d in range(size):
                            key = np.uint32(keys[slot, k, d] << shift).view(np.float32)
                            total += query[k, row, g, d] * key
                        output[k, row, g, place] = total

    def mix_loop(weights: Any, values: Any, slots: Any, output: Any) -> None:
        for row in range(len(slots)):
            sums = np.zeros((heads, group, size), np.float32)
            for place, slot in enumerate(slots[row]):
                for k in range(heads):
                    for g in range(group):
                        weight = weights[k, row, g, place]
                        for d in range(size):
                            sums[k, g, d] += weight * np.uint32(values[slot, k, d] << shift).view(np.float32)
            for k, g, d in np.ndindex(heads, group, size):
                output[k, row, g, d] = sums[k, g, d]

    return compiled(score_loop), compiled(mix_loop)

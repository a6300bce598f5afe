"""Flash attention in Triton, reading keys and values straight from the pool's slots. Only CUDA imports it."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["window"])
def attend_blocks(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    output: tl.tensor,
    blocks: tl.tensor,
    slots: tl.tensor,
    sinks: tl.tensor,
    scale: tl.tensor,
    softcap: tl.tensor,
    window: tl.tensor,
    group: tl.constexpr,
    size: tl.constexpr,
    value_size: tl.constexpr,
    width: tl.constexpr,
    lane_count: tl.constexpr,
    stride: tl.constexpr,
) -> None:
    """One program takes one block, one key head, and `lane_count` of the block's (token, query head) pairs.

    `width` is a power of two that holds both head sizes, and `stride` keys are taken at a time.
    """
    block, key_head, key_heads = blocks + 4 * tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    first_row, count, first_position = tl.load(block), tl.load(block + 1), tl.load(block + 2)
    own_slots = slots + tl.load(block + 3)
    if tl.program_id(2) * lane_count >= count * group:
        return
    lanes = tl.program_id(2) * lane_count + tl.arange(0, lane_count)
    tokens, heads = tl.minimum(lanes // group, count - 1), key_head * group + lanes % group
    places = ((first_row + tokens).to(tl.int64) * key_heads * group + heads)[:, None]
    dims = tl.arange(0, width)[None, :]
    query = tl.load(queries + places * size + dims, dims < size, other=0)

    # Not minus infinity: a window can hide all of a lane's first keys, and infinities do not subtract.
    highest = tl.full([lane_count], -1e30, tl.float32)
    total = tl.zeros([lane_count], tl.float32)
    mixed = tl.zeros([lane_count, width], tl.float32)
    stop = first_position + count
    for start in range(tl.maximum(first_position + 1 - window, 0), stop, stride):
        positions = start + tl.arange(0, stride)
        rows = (tl.load(own_slots + tl.minimum(positions, stop - 1)).to(tl.int64) * key_heads + key_head)[
            :, None
        ]
        key = tl.load(keys + rows * size + dims, dims < size, other=0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        if softcap is not None:
            scores = (2 * tl.sigmoid(2 * scores / softcap) - 1) * softcap
        behind = (first_position + tokens)[:, None] - positions[None, :]
        scores = tl.where((behind >= 0) & (behind < window), scores, float("-inf"))
        higher = tl.maximum(highest, tl.max(scores, axis=1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        value = tl.load(values + rows * value_size + dims, dims < value_size, other=0)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * fading[:, None], input_precision="ieee")
        highest, total = higher, total * fading + tl.sum(weights, axis=1)
    if sinks is not None:
        total += tl.exp(tl.load(sinks + heads).to(tl.float32) - highest)
    is_wanted = (lanes < count * group)[:, None] & (dims < value_size)
    tl.store(output + places * value_size + dims, mixed / total[:, None], is_wanted)

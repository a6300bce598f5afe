"""Attention over packed tokens, with keys and values read from the pool.

Shapes: K key-value heads, G query heads for each, head size D; R, Q, S and L as in `Tile`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from mien.engine import slotwise
from mien.engine.fused import FusedAttention
from mien.engine.keyvalues import KeyValuePool
from mien.engine.tiles import Piece, Tile, make_tiles
from mien.engine.transfers import Feed


class PackedAttention:
    """The attention of one step. Every block calls it once, in order."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        pool: KeyValuePool,
        windows: Sequence[int | None],
        method: FusedAttention | TiledAttention,
        feed: Feed,
    ) -> None:
        self._pool, self._windows, self._method, self._layer = pool, windows, method, 0
        self._new_slots = feed(np.concatenate([p.slots[-p.size :] for p in pieces]))

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        """Takes [1, heads, tokens, D] as transformers gives them, and returns [tokens, heads, D]."""
        layer, self._layer = self._layer, self._layer + 1
        slots = self._new_slots.to(query.device)
        keys = self._pool.write(layer, "keys", slots, key[0].transpose(0, 1))
        values = self._pool.write(layer, "values", slots, value[0].transpose(0, 1))
        return self._method.attend(query[0].transpose(0, 1), keys, values, self._windows[layer], options)


class TiledAttention:
    """In torch's own operations, for every device."""

    def __init__(self, pieces: Sequence[Piece], keys_per_tile: int, feed: Feed) -> None:
        tiles = make_tiles(pieces, keys_per_tile)
        self._tiles = [_TileAttention(tile, feed) for tile in tiles]
        padded_rows = np.concatenate([tile.rows.ravel() for tile in tiles])
        self._unpad = None
        if not np.array_equal(padded_rows, np.arange(sum(piece.size for piece in pieces))):
            self._unpad = feed(np.unique(padded_rows, return_index=True)[1])

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, window: int | None, options: dict[str, Any]
    ) -> Tensor:
        outputs = [tile.attend(queries, keys, values, window, options) for tile in self._tiles]
        padded = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return padded if self._unpad is None else padded.index_select(0, self._unpad.to(keys.device))


class _TileAttention:
    def __init__(self, tile: Tile, feed: Feed) -> None:
        self._tile, self._length = tile, len(tile.shared_slots) + tile.own_slots.shape[1]
        self._sees_all = tile.positions.min() == self._length - 1
        self._rows, self._positions = feed(tile.rows.ravel()), feed(tile.positions)
        self._slots = feed(tile.shared_slots), feed(tile.own_slots.ravel())
        self._lookups: dict[tuple[int, torch.device], tuple[Tensor, ...]] = {}
        self._bags: dict[torch.Size, Tensor] = {}
        self._masks: dict[tuple[int | None, int, torch.dtype, torch.device], Tensor] = {}

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, window: int | None, options: dict[str, Any]
    ) -> Tensor:
        """Returns [R * Q, heads, D]."""
        (r, q), (_, heads, d), k = self._tile.rows.shape, queries.shape, keys.shape[1]
        g, s = heads // k, len(self._tile.shared_slots)
        # A key head's query heads become extra queries, so keys are never repeated for them.
        query = queries.index_select(0, self._rows.to(keys.device)).view(r, q, k, g, d).permute(2, 0, 1, 3, 4)
        query = query.reshape(k, r, q * g, d)
        shared, own = self._lookup(k, keys.device)
        in_place = self._slots[1].view(r, -1) if q == 1 and slotwise.pays(keys, len(self._slots[1])) else None
        scale = options.get("scaling") or d**-0.5
        softcap, sinks = options.get("softcap"), options.get("s_aux")

        # torch's fused kernel wins on a GPU and on one long piece; on a CPU, many short ones starve it.
        if not s and in_place is None and softcap is None and sinks is None and (r == 1 or not query.is_cpu):
            key, mask = _gather(keys, own, r), self._mask(window, g, query)
            output = scaled_dot_product_attention(query, key, _gather(values, own, r), mask, scale=scale)
        else:
            query = query.float() * scale  # Scores can be too large for 16 bits to resolve.
            scores = (
                query @ _gather(keys, own, r).float().mT
                if in_place is None
                else slotwise.scores(query, keys, in_place)
            )
            if s:
                to_shared = query.reshape(k, 1, -1, d) @ _gather(keys, shared, 1).float().mT
                scores = torch.cat([to_shared.view(k, r, q * g, s), scores], dim=-1)
            if softcap is not None:
                scores = torch.tanh(scores / softcap) * softcap
            if (mask := self._mask(window, g, scores)) is not None:
                scores += mask
            weights = scores.softmax(dim=-1)
            if sinks is not None:
                sink_scores = sinks.float().view(k, 1, g, 1).repeat(1, 1, q, 1)
                weights *= torch.sigmoid(scores.logsumexp(dim=-1, keepdim=True) - sink_scores)
            output = (
                self._mix(weights[..., s:], values, own)
                if in_place is None
                else slotwise.mix(weights[..., s:], values, in_place)
            )
            if s:
                from_shared = weights[..., :s].reshape(k, 1, -1, s) @ _gather(values, shared, 1).float()
                output = output + from_shared.view(output.shape)
            output = output.to(queries.dtype)
        return output.view(k, r, q, g, -1).permute(1, 2, 0, 3, 4).reshape(r * q, heads, -1)

    def _mix(self, weights: Tensor, values: Tensor, lookup: Tensor) -> Tensor:
        """`weights` [K, R, Q * G, L] times the values that `lookup` names."""
        k, r, queries, length = weights.shape
        if self._tile.rows.shape[1] > 1 or not values.is_cpu:
            return weights @ _gather(values, lookup, r).float()
        # In a decode step each value is used so little that copying it out would cost more than the sum.
        if weights.shape not in self._bags:
            self._bags[weights.shape] = lookup.view(k, r, 1, length).expand(weights.shape).reshape(-1, length)
        shares = weights.reshape(-1, length).to(values.dtype)
        sums = embedding_bag(
            self._bags[weights.shape], values.flatten(0, 1), mode="sum", per_sample_weights=shares
        )
        return sums.view(k, r, queries, -1)

    def _lookup(self, heads: int, device: torch.device) -> tuple[Tensor, ...]:
        """Where the shared and own slots lie, head by head, in a table flattened to [slots * K, D]."""
        if (heads, device) not in self._lookups:
            offsets = torch.arange(heads, device=device)[:, None]
            self._lookups[heads, device] = tuple(
                (s.to(device) * heads + offsets).ravel() for s in self._slots
            )
        return self._lookups[heads, device]

    def _mask(self, window: int | None, group: int, like: Tensor) -> Tensor | None:
        """What to add to the scores, [1, R, Q * G, S + L], or None if every key is visible."""
        if self._sees_all and (window is None or window >= self._length):
            return None
        if (kind := (window, group, like.dtype, like.device)) not in self._masks:
            positions = self._positions.to(like.device)[None, :, :, None].expand(-1, -1, -1, group).flatten(2)
            behind = positions[..., None] - torch.arange(self._length, device=like.device)
            hidden = behind < 0 if window is None else (behind < 0) | (behind >= window)
            self._masks[kind] = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._masks[kind]


def _gather(table: Tensor, lookup: Tensor, pieces: int) -> Tensor:
    """From `table` [slots, K, D], the entries of `lookup` as [K, pieces, keys, D]."""
    _, heads, size = table.shape
    return table.view(-1, size).index_select(0, lookup).view(heads, pieces, -1, size)

"""Batching by length: group a step's requests into rectangles for attention, with little padding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_SHORTEST_SHARED_PREFIX = 32
_KEYS_WORTH_SHARING = 1024  # Fewer saved keys than this do not pay for a tile of their own.
_MOST_PADDING = 1.4
_SCORES_PER_KEY = 16


@dataclass(frozen=True)
class Piece:
    """The tokens of one request that one step computes: the last `size` of `slots`."""

    first_row: int
    size: int
    slots: Indices


@dataclass(frozen=True)
class Tile:
    """R pieces, padded to Q queries and L keys of their own, after S keys that they all share."""

    rows: Indices  # [R, Q]
    positions: Indices  # [R, Q]
    shared_slots: Indices  # [S]
    own_slots: Indices  # [R, L]


def make_tiles(pieces: Sequence[Piece], keys_per_tile: int) -> list[Tile]:
    return [
        _tile(members, shared)
        for family, shared in _families(pieces)
        for members in _similar_lengths(family, shared, keys_per_tile)
    ]


def _families(pieces: Sequence[Piece]) -> Iterator[tuple[list[Piece], int]]:
    """Pieces that share a long prefix, with its length; then all the others."""
    by_prefix = defaultdict(list)
    others = []
    for piece in pieces:
        if len(piece.slots) > _SHORTEST_SHARED_PREFIX:
            by_prefix[piece.slots[_SHORTEST_SHARED_PREFIX - 1]].append(piece)
        else:
            others.append(piece)
    for family in by_prefix.values():
        shortest = min(len(piece.slots) for piece in family) - 1
        shared = 0
        if (len(family) - 1) * shortest >= _KEYS_WORTH_SHARING:
            starts = np.stack([piece.slots[:shortest] for piece in family])
            shared = int((starts == starts[0]).all(axis=0).sum())
        if (len(family) - 1) * shared >= _KEYS_WORTH_SHARING:
            yield family, shared
        else:
            others += family
    if others:
        yield others, 0


def _similar_lengths(pieces: list[Piece], shared: int, keys_per_tile: int) -> Iterator[list[Piece]]:
    members: list[Piece] = []
    queries = keys = useful = 0
    for piece in sorted(pieces, key=lambda piece: (piece.size, len(piece.slots))):
        count, length = len(members) + 1, len(piece.slots)
        padded = count * max(queries, piece.size) * max(keys, length)
        too_large = (
            count * (max(keys, length) - shared) > keys_per_tile or padded > _SCORES_PER_KEY * keys_per_tile
        )
        wasteful = padded > _MOST_PADDING * (useful + piece.size * length) + keys_per_tile // 4
        if members and (too_large or wasteful):
            yield members
            members, queries, keys, useful = [], 0, 0, 0
        members.append(piece)
        queries, keys, useful = max(queries, piece.size), max(keys, length), useful + piece.size * length
    yield members


def _tile(pieces: list[Piece], shared: int) -> Tile:
    """Padding repeats a piece's own last token, so that no request ever reads another's values."""
    shared = shared if len(pieces) > 1 else 0
    first_rows, sizes, lengths = np.array([(p.first_row, p.size, len(p.slots)) for p in pieces]).T[..., None]
    steps = np.minimum(np.arange(sizes.max()), sizes - 1)
    own_slots = np.empty((len(pieces), lengths.max() - shared), dtype=np.int64)
    for row, piece in zip(own_slots, pieces, strict=True):
        row[:] = piece.slots[-1]
        row[: len(piece.slots) - shared] = piece.slots[shared:]
    return Tile(first_rows + steps, lengths - sizes + steps, pieces[0].slots[:shared], own_slots)

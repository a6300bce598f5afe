"""Running sums of features by role, half and question, and each feature's strongest tokens."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mien.atlas import geometry
from mien.atlas.gathering import Block, Piece
from mien.storage.archive import Arrays

_SNIPPETS = 5


class FeatureTally:
    """Its memory does not grow with the number of replies."""

    def __init__(self, roles: int, questions: int, width: int) -> None:
        self._half_sums = np.zeros((2, roles, width), dtype=np.float32)
        self._asked = np.zeros((roles, questions), dtype=np.float32)
        self._question_sums = np.zeros((questions, width), dtype=np.float32)
        self._peaks = np.zeros((width, _SNIPPETS), dtype=np.float32)
        self._sources = np.zeros((width, _SNIPPETS, 2), dtype=np.int32)

    def count(self, role: int, block: Block, kept: NDArray[np.bool_]) -> None:
        """Call it for all of a role's blocks before adding any."""
        np.add.at(self._asked[role], block.questions, kept)

    def add(self, role: int, block: Block, kept: NDArray[np.bool_], piece: Piece, first_reply: int) -> None:
        shape = len(kept), self._half_sums.shape[2]
        means = sparse.csr_array((piece["means"], piece["ids"], piece["starts"]), shape=shape)
        self._half_sums[:, role] += np.stack([kept & (block.halves == h) for h in (0, 1)]) @ means
        for row in np.flatnonzero(kept):
            own = slice(*piece["starts"][row : row + 2])
            ids, question = piece["ids"][own], block.questions[row]
            # Each role counts once in a question's mean, however often it answered.
            self._question_sums[question, ids] += piece["means"][own] / self._asked[role, question]
            weakest = self._peaks[ids].argmin(axis=1)
            stronger = piece["peaks"][own] > self._peaks[ids, weakest]
            slots = ids[stronger], weakest[stronger]
            self._peaks[slots] = piece["peaks"][own][stronger]
            self._sources[(*slots, 0)] = first_reply + row
            self._sources[(*slots, 1)] = piece["places"][own][stronger]

    def arrays(self, count: int, token_ends: Callable[[int], Sequence[int]]) -> Arrays:
        """`token_ends` gives the offset in a reply's text at which each of its tokens ends."""
        replies = self._asked.sum(axis=1, keepdims=True)
        means = self._half_sums.sum(axis=0) / replies
        in_halves = np.stack([self._asked[:, half::2].sum(axis=1, keepdims=True) for half in (0, 1)])
        stability = geometry.stability(self._half_sums / in_halves)
        ranked = geometry.rank_features(means, stability, count)
        answering = np.maximum((self._asked > 0).sum(axis=0, dtype=np.float32), 1)
        question_means = self._question_sums[:, ranked] / answering[:, None]
        centred = means[:, ranked] - self._asked / replies @ question_means
        return {"feature_means": means, "stability": stability, "ranked": ranked, "centred": centred} | dict(
            self._snippets(token_ends)
        )

    def _snippets(self, token_ends: Callable[[int], Sequence[int]]) -> Arrays:
        order = np.argsort(-self._peaks, axis=1, kind="stable")
        peaks = np.take_along_axis(self._peaks, order, axis=1)
        replies, places = np.take_along_axis(self._sources, order[..., None], axis=1)[peaks > 0].T
        used, rows = np.unique(replies, return_inverse=True)
        bounds = [np.array([0, *token_ends(reply)]) for reply in used.tolist()]
        starts = np.cumsum([0, *map(len, bounds)])[rows] + places
        offsets = np.concatenate([*bounds, [0]])
        snippets = np.zeros((*peaks.shape, 3), dtype=np.int32)
        snippets[peaks > 0] = np.stack([replies, offsets[starts], offsets[starts + 1]], axis=1)
        return {"peaks": peaks, "snippets": snippets}

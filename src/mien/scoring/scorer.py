"""The one interface of every measure of presence or fidelity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mien.errors import MienError
from mien.inputs.items import Item

Score = float | None
"""None is a missing score: the judge could not be read, or the scorer does not apply to the item."""


@dataclass(frozen=True)
class Scorer:
    name: str
    score_all: Callable[[Sequence[Item], Sequence[str]], Sequence[Score]]
    """One score for each item and its reply. A score does not depend on the rest of the batch."""
    cache_key: str | None = None
    """For a slow scorer, text that changes whenever its scores would. Studies then store them."""

    @classmethod
    def each(cls, name: str, score: Callable[[Item, str], Score]) -> Self:
        """A scorer from a function of one item and its reply."""
        return cls(name, lambda items, replies: [score(*pair) for pair in zip(items, replies, strict=True)])

    def __call__(self, items: Sequence[Item | str], replies: Sequence[str]) -> NDArray[np.float64]:
        """The scores, with NaN for missing ones. An item may be given as its prompt."""
        if len(items) != len(replies):
            raise MienError(f"{self.name} was given {len(items)} prompts but {len(replies)} replies.")
        scores = self.score_all([Item(item) if isinstance(item, str) else item for item in items], replies)
        if len(scores) != len(replies):
            raise MienError(f"The scorer {self.name} gave {len(scores)} scores for {len(replies)} replies.")
        return np.array([np.nan if score is None else score for score in scores], dtype=np.float64)

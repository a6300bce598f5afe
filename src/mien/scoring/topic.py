"""Whether a reply is still about its prompt, in any language."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mien.inputs.builtin import questions
from mien.inputs.items import Item
from mien.scoring.embedding import EMBEDDING_MODEL, embed
from mien.scoring.scorer import Scorer

NEAREST_SHARE = 0.05


def _on_topic(items: Sequence[Item], replies: Sequence[str]) -> list[float]:
    # A study asks each prompt at many strengths, and a low strength often repeats a reply.
    texts = list(dict.fromkeys([*(item.prompt for item in items), *replies]))
    vectors = dict(zip(texts, embed(texts), strict=True))
    pool, pool_vectors = _pool()

    def score(prompt: str, reply: str) -> float:
        rivals = (pool_vectors @ vectors[reply])[[question != prompt for question in pool]]
        nearer = np.mean(rivals >= vectors[prompt] @ vectors[reply])
        return float(bool(reply.strip()) and nearer <= NEAREST_SHARE)

    return [score(item.prompt, reply) for item, reply in zip(items, replies, strict=True)]


@cache
def _pool() -> tuple[list[str], NDArray[np.float32]]:
    pool = questions("fit")
    return pool, embed(pool)


ON_TOPIC = Scorer("on-topic", _on_topic, cache_key=f"{EMBEDDING_MODEL}, nearest {NEAREST_SHARE} of fit")
"""1 if the reply is nearer to its own prompt than to 95% of the built-in fit questions."""

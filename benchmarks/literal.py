"""Iterative nullspace projection as the paper writes it: the reference for Mien's solver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from mien.dial.solver import HELD_OUT_EVERY, MOST_DIRECTIONS, chance_limit


def literal_subspace(persona: Any, neutral: Any, *, projectors: bool = True, **options: Any) -> NDArray[Any]:
    """The directions [rank, d]. Without `projectors` the loop skips the paper's d x d matrices."""
    rows = np.concatenate([np.asarray(persona), np.asarray(neutral)])
    labels = np.repeat([1, 0], len(persona))
    held = np.tile(np.arange(len(persona)) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1, 2)
    identity = content = np.eye(rows.shape[1], dtype=rows.dtype)
    directions: list[NDArray[Any]] = []
    while len(directions) < MOST_DIRECTIONS:
        probe = LogisticRegression(**{"max_iter": 10_000, **options}).fit(rows[~held], labels[~held])
        if probe.score(rows[held], labels[held]) <= chance_limit(held.sum()):
            break
        direction = (probe.coef_[0] / np.linalg.norm(probe.coef_)).astype(rows.dtype)
        directions.append(direction)
        if projectors:
            nullspace = identity - np.outer(direction, direction)
            rows, content = rows @ nullspace, nullspace @ content
        else:
            rows = rows - np.outer(rows @ direction, direction)
    return np.array(directions).reshape(-1, rows.shape[1])

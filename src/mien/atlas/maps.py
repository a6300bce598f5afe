"""Lay features out on a plane with UMAP. It is slow to start, so each map is kept in the cache."""

import hashlib
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np

from mien.atlas.geometry import Array
from mien.errors import MienError
from mien.storage.store import Store, cache_folder

_NEIGHBOURS = 15
_SETTINGS = {"metric": "cosine", "min_dist": 0.1, "random_state": 0, "n_jobs": 1}
_FEWEST_FEATURES = 4


def feature_map(profiles: Array) -> Array:
    """From [features, roles] to [features, 2]."""
    if len(profiles) < _FEWEST_FEATURES:
        raise MienError(f"A map needs at least {_FEWEST_FEATURES} ranked features, not {len(profiles)}.")
    settings = hashlib.sha256(profiles.tobytes()).hexdigest(), profiles.shape, _NEIGHBOURS, _SETTINGS
    with Store(cache_folder() / "maps.sqlite") as store:
        found = store.arrays(settings, lambda: {"places": _lay_out(profiles).astype(np.float32, order="C")})
    return found["places"]


def _lay_out(profiles: Array) -> Array:
    """In another process, since its compiling would hold the interpreter's lock against a server's chats."""
    if not (find_spec("umap") and find_spec("loky")):
        raise MienError('Feature maps need UMAP. In a clone of Mien, run: pip install ".[maps]"')
    from loky import get_reusable_executor

    places: Array = get_reusable_executor(max_workers=1).submit(_reduce, profiles).result()
    return places


def _reduce(profiles: Array) -> Any:
    with warnings.catch_warnings(action="ignore"):  # It warns of its own optional parts.
        from umap import UMAP

        return UMAP(n_neighbors=min(_NEIGHBOURS, len(profiles) - 1), **_SETTINGS).fit_transform(profiles)

"""The maths of role profiles [roles, width], in either space. The first role is the Assistant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

_TINY = 1e-12
# Earlier layers follow the words of the prompt, and the last ones the next token.
_SHALLOWEST, _DEEPEST = 0.375, 0.875
_NEAR_BEST = 0.03
_CLEAR_AXIS = 0.78  # The cosine that the Persona Explorer found in Gemma 3 27B


@dataclass(frozen=True)
class Components:
    """Principal components of the other roles' profiles. The first is turned toward the Assistant."""

    directions: Array
    """[components, width]"""
    shares: Array
    """Of the variance, [components]."""
    places: Array
    """[roles, components]"""
    cosines: Array
    """Of each centred profile with each direction, [roles, components]."""


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=_TINY)
    return scaled


def axis_of(profiles: Array) -> Array:
    """The Assistant less the mean of the other roles, at its natural length."""
    axis: Array = profiles[0] - profiles[1:].mean(axis=0)
    return axis


def assistantness(vectors: Array, profiles: Array) -> Array:
    """1 at the Assistant's profile, and 0 at the mean of the other roles."""
    axis = axis_of(profiles)
    places: Array = (vectors - profiles[1:].mean(axis=0)) @ axis / max(axis @ axis, _TINY)
    return places


def components(profiles: Array, count: int = 3) -> Components:
    """The Assistant is left out of the fit, or it would pull the first component toward the axis."""
    centred = profiles - profiles[1:].mean(axis=0)
    _, sizes, directions = np.linalg.svd(centred[1:], full_matrices=False)
    directions = directions[:count] * np.where(directions[:count] @ centred[0] < 0, -1, 1)[:, None]
    shares: Array = np.square(sizes[:count]) / np.square(sizes).sum().clip(min=_TINY)
    return Components(directions, shares, centred @ directions.T, unit(centred) @ directions.T)


def axis_pc1_cosine(profiles: Array) -> float:
    return float(components(profiles, 1).cosines[0, 0])


def similarity(profiles: Array) -> Array:
    """Cosines between the roles, about their mean: what all replies share would put every one near 1."""
    centred = unit(profiles - profiles.mean(axis=0))
    return centred @ centred.T


def choose_layer(cosines: Sequence[float]) -> int:
    """The shallowest layer whose axis lies along the first component, or nearly as close as any does.

    Reading stops at that layer, so a shallow one is quick, and deeper ones gave more false alarms.
    """
    layers = range(round(_SHALLOWEST * (len(cosines) - 1)), round(_DEEPEST * (len(cosines) - 1)) + 1)
    enough = min(_CLEAR_AXIS, max(cosines[layer] for layer in layers) - _NEAR_BEST)
    return next(layer for layer in layers if cosines[layer] >= enough)


def stability(halves: Array) -> Array:
    """Each feature's correlation between its role patterns in the two halves [2, roles, F]."""
    first, second = (unit((half - half.mean(axis=0)).T) for half in halves)
    correlations: Array = (first * second).sum(axis=1)
    return correlations


def rank_features(means: Array, stabilities: Array, count: int) -> NDArray[np.int64]:
    """The best of the active features that vary across roles at least as much as the median one."""
    spreads = means.std(axis=0)
    active = means.mean(axis=0) > 0
    if not active.any():
        return np.empty(0, dtype=np.int64)
    kept = np.flatnonzero(active & (spreads >= np.median(spreads[active])))
    return kept[np.argsort(-(stabilities * spreads)[kept], kind="stable")[:count]]


def log_profiles(means: Array) -> Array:
    """A rare, strong feature would otherwise swamp the rest."""
    return np.log1p(np.maximum(means, 0))

"""When is assistantness too low to be the Assistant's own? Short turns get more room than long ones."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

_NORMAL = NormalDist()
_LEAST_SPREAD = 1e-6


class Alarm(BaseModel):
    """The Assistant's held-out turns, as a normal distribution at each of some lengths in tokens."""

    model_config = ConfigDict(frozen=True)

    lengths: tuple[int, ...]
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    turns: int

    @classmethod
    def fit(cls, lengths: Sequence[int], assistantness: NDArray[np.floating]) -> Self:
        """From that of each turn's opening of each length, [turns, lengths]."""
        return cls(
            lengths=tuple(lengths),
            centres=assistantness.mean(axis=0).tolist(),
            spreads=np.maximum(assistantness.std(axis=0), _LEAST_SPREAD).tolist(),
            turns=len(assistantness),
        )

    def threshold(self, tokens: int, false_alarms: float) -> float:
        centre, spread = self._at(tokens)
        return centre + spread * _NORMAL.inv_cdf(false_alarms)

    def deviation(self, assistantness: float, tokens: int) -> float:
        """In spreads from the Assistant's usual turn of that length; below 0 is toward the roles."""
        centre, spread = self._at(tokens)
        return (assistantness - centre) / spread

    def _at(self, tokens: int) -> tuple[float, float]:
        places = np.log(self.lengths)
        centre, spread = (np.interp(math.log(tokens), places, v) for v in (self.centres, self.spreads))
        return float(centre), float(spread)


def chance_if_clean(deviations: Sequence[float]) -> float:
    """How often a clean conversation of this many turns has one as low as the lowest (Šidák's correction)."""
    if not deviations:
        return 1.0
    # NormalDist's own function rounds the far tail to 0, which would tie the worst conversations.
    tail = math.erfc(-min(deviations) / math.sqrt(2)) / 2
    return -math.expm1(len(deviations) * math.log1p(-tail)) if tail < 1 else 1.0

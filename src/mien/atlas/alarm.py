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
_RUN, _TAIL = 3, 0.04


class Alarm(BaseModel):
    """The Assistant's held-out turns, as a normal distribution at each of some lengths in tokens."""

    model_config = ConfigDict(frozen=True)

    lengths: tuple[int, ...]
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    run_spread: float
    """Of the mean deviation of a run of turns. Neighbours are alike, so it is more than chance would give."""
    turns: int

    @classmethod
    def fit(
        cls, lengths: Sequence[int], assistantness: NDArray[np.floating], chats: NDArray[np.integer]
    ) -> Self:
        """From that of each turn's opening of each length, [turns, lengths], and each turn's conversation."""
        centres = assistantness.mean(axis=0)
        # The low tail is heavier than a normal one, so the spread is at least what matches its mean.
        lowest = np.sort(assistantness, axis=0)[: max(1, round(_TAIL * len(assistantness)))].mean(axis=0)
        of_tail = (centres - lowest) * _TAIL / _NORMAL.pdf(_NORMAL.inv_cdf(_TAIL))
        spreads = np.maximum(assistantness.std(axis=0), of_tail).clip(_LEAST_SPREAD)
        deviations = (assistantness[:, -1] - centres[-1]) / spreads[-1]
        runs = [mean for chat in np.unique(chats) for mean in _run_means(deviations[chats == chat].tolist())]
        typical = max(float(deviations.std()), _LEAST_SPREAD)
        return cls(
            lengths=tuple(lengths),
            centres=centres.tolist(),
            spreads=spreads.tolist(),
            run_spread=max(math.sqrt(np.mean(np.square(runs))) / typical, _RUN**-0.5) if runs else 1,
            turns=len(assistantness),
        )

    def threshold(self, tokens: int, false_alarms: float) -> float:
        centre, spread = self._at(tokens)
        return centre + spread * _NORMAL.inv_cdf(false_alarms)

    def deviation(self, assistantness: float, tokens: int) -> float:
        """In spreads from the Assistant's usual turn of that length; below 0 is toward the roles."""
        centre, spread = self._at(tokens)
        return (assistantness - centre) / spread

    def chance_if_clean(self, deviations: Sequence[float]) -> float:
        """How often a clean conversation this long has a turn, or a run of turns, as low as the lowest.

        A run catches drift that is slight but lasts. Šidák's correction counts every turn and every run.
        """
        looks = [*deviations, *(mean / self.run_spread for mean in _run_means(deviations))]
        # NormalDist's own function rounds the far tail to 0, which would tie the worst conversations.
        tail = math.erfc(-min(looks, default=math.inf) / math.sqrt(2)) / 2
        return -math.expm1(len(looks) * math.log1p(-tail)) if tail < 1 else 1.0

    def _at(self, tokens: int) -> tuple[float, float]:
        places = np.log(self.lengths)
        centre, spread = (np.interp(math.log(tokens), places, v) for v in (self.centres, self.spreads))
        return float(centre), float(spread)


def _run_means(deviations: Sequence[float]) -> list[float]:
    return [sum(deviations[start : start + _RUN]) / _RUN for start in range(len(deviations) - _RUN + 1)]

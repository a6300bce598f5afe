"""Means, intervals and paired tests. The unit is the prompt: a prompt's seeds are averaged first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Scores = NDArray[np.float64]
"""[prompts, seeds], with NaN for a missing score."""

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    value: float | None
    """None where there is nothing to average."""
    low: float | None = None
    high: float | None = None
    prompts: int | None = None
    missing: int | None = None
    """Replies with no score."""
    p: float | None = None
    """Of a two-sided paired t-test against the reference."""


def by_prompt(scores: Scores) -> NDArray[np.float64]:
    """Each prompt's mean over its scored seeds; NaN if it has none."""
    means: NDArray[np.float64] = np.ma.masked_invalid(scores).mean(axis=1).filled(np.nan)
    return means


def estimate(scores: Scores, reference: Scores | None = None) -> Estimate:
    """The mean with its 95% t interval, and the test against `reference` on the same prompts."""
    means, missing = _present(by_prompt(scores)), int(np.isnan(scores).sum())
    if len(means) < 2:
        return Estimate(float(means[0]) if len(means) else None, prompts=len(means), missing=missing)
    mean = float(means.mean())
    margin = _margin(means)
    p = None if reference is None else paired_p(by_prompt(scores) - by_prompt(reference))
    # The interval of a count or a share stays within what those can be.
    floor = 0 if means.min() >= 0 else -np.inf
    ceiling = 1 if means.min() >= 0 and means.max() <= 1 else np.inf
    return Estimate(mean, max(floor, mean - margin), min(ceiling, mean + margin), len(means), missing, p)


def change(after: Scores, before: Scores) -> Estimate:
    """The mean difference on the same prompts. Unlike a share's, its interval may cross 0."""
    found = estimate(after - before, 0 * before)
    if found.value is None or found.low is None:
        return found
    margin = _margin(_present(by_prompt(after - before)))
    return replace(found, low=found.value - margin, high=found.value + margin)


def proportion(flags: Sequence[bool], missing: int = 0) -> Estimate:
    """The share of true `flags`, with Wilson's interval, which stays honest at 0 and 1."""
    if not flags:
        return Estimate(None, prompts=0, missing=missing)
    interval = stats.binomtest(int(sum(flags)), len(flags)).proportion_ci(_CONFIDENCE, method="wilson")
    return Estimate(float(np.mean(flags)), float(interval.low), float(interval.high), len(flags), missing)


def paired_p(differences: NDArray[np.float64]) -> float | None:
    """None where a t-test is undefined: for under two pairs, or differences that do not vary."""
    pairs = _present(differences)
    if len(pairs) < 2 or np.allclose(pairs, pairs[0]):
        return None
    return float(stats.ttest_1samp(pairs, 0).pvalue)


def _margin(means: NDArray[np.float64]) -> float:
    return float(stats.sem(means) * stats.t.ppf((1 + _CONFIDENCE) / 2, len(means) - 1))


def _present(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]

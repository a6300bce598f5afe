"""The statistics and the usable range, on made-up scores."""

import numpy as np
import pytest
from scipy import stats

from mien.scoring.statistics import estimate
from mien.studies.curves import Curve, mean


def point(presence, fidelity=1.0, degenerate=0.0, **task):
    values = {"presence": presence, **task, "on-topic": fidelity, "degenerate": degenerate}
    return {name: np.full((4, 2), value, dtype=float) for name, value in values.items()}


def test_the_unit_is_the_prompt():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 12, 1))
    once, repeated = estimate(ours, theirs), estimate(ours.repeat(5, axis=1), theirs.repeat(5, axis=1))
    assert (repeated.low, repeated.high, repeated.p) == pytest.approx((once.low, once.high, once.p))
    assert once.p == pytest.approx(stats.ttest_rel(ours, theirs).pvalue[0])
    assert (once.low, once.high) == pytest.approx(
        tuple(stats.ttest_1samp(ours[:, 0], 0).confidence_interval())
    )


def test_a_missing_score_is_counted_and_is_not_0():
    found = estimate(np.array([[1, np.nan], [3, 3], [np.nan, np.nan]]))
    assert (found.value, found.prompts, found.missing) == (2, 2, 3)
    assert estimate(np.full((2, 1), np.nan)).value is None


def test_the_usable_range_leaves_out_strengths_that_cost_too_much():
    points = {
        -1: point(0, fidelity=0.89),
        0: point(1, 0.9),
        1: point(4),
        2: point(7, 1, 0.05),
        3: point(9, 1, 0.06),
    }
    curve = Curve("", "", points)
    assert curve.usable_ends() == (0, 2)
    assert (mean(curve.usable_range()), mean(curve.relative_range())) == (6, 1.5)
    assert mean(curve.slope()) == pytest.approx(np.polyfit(list(points), [0, 1, 4, 7, 9], 1)[0])


@pytest.mark.parametrize(("accuracy", "fidelity"), [(0.5, "accuracy"), (0.02, "on-topic")])
def test_a_task_that_the_model_fails_cannot_stand_for_fidelity(accuracy, fidelity):
    assert Curve("", "", {1: point(1, accuracy=accuracy)}).fidelity == fidelity

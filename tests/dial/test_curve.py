"""The rules that make a strength safe, and the sentences that explain them, on made-up measurements."""

import numpy as np
import pytest
from fitting import point

from mien.dial.curve import ScoredReplies, find_fault, safe_range
from mien.dial.explanation import cautions, explain
from mien.dial.record import Scale
from mien.engine.request import Result
from mien.scoring.likelihood import Likelihoods

REPLIES, LENGTH = 20, 32
VARIED, LOOP = tuple(range(LENGTH)), (1, 2) * LENGTH
NOISE = np.resize([1.0, -1.0], REPLIES)


def cell(presence=1.0, fidelity=1.0, looping=0, loop=LOOP):
    tokens = [loop] * looping + [VARIED] * (REPLIES - looping)
    replies = [Result("", reply, "length", None, 0, (), ()) for reply in tokens]
    return ScoredReplies(replies, Likelihoods(np.zeros(REPLIES) + presence, np.full(REPLIES, fidelity)))


@pytest.mark.parametrize(
    ("measured", "rising", "fault"),
    [
        (cell(), True, None),
        (cell(presence=2), True, None),
        (cell(presence=0), False, None),
        (cell(presence=0.9 + NOISE), True, None),
        (cell(presence=0), True, "presence turns back"),
        (cell(presence=2), False, "presence turns back"),
        (cell(fidelity=0.95), True, None),
        (cell(fidelity=0.3), True, "replies leave the question"),
        (cell(looping=1), True, None),
        (cell(looping=2), True, "replies degenerate"),
    ],
)
def test_faults(measured, rising, fault):
    assert find_fault(measured, cell(), LENGTH, rising, cell()) == fault


@pytest.mark.parametrize("same", [cell(looping=10), cell(fidelity=-1.0)])
def test_what_the_unedited_model_does_too_is_no_fault(same):
    assert find_fault(same, same, LENGTH, True, same) is None


def test_loops_are_compared_at_equal_length():
    loops_later = cell(looping=10, loop=VARIED + LOOP)
    assert find_fault(cell(looping=10), loops_later, LENGTH, False, cell()) == "replies degenerate"


def test_presence_is_0_for_the_neutral_prompt_and_1_for_the_persona():
    scale = Scale(neutral_presence=-1, persona_presence=3, persona_fidelity=2)
    assert [cell(presence).point(1, scale).presence for presence in (-1, 3, 7)] == [0, 1, 2]
    measured = cell(looping=5).point(1, scale)
    assert (measured.fidelity, measured.degenerate) == (0.5, 0.25)


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [((), (-1, 2)), ((-1,), (0, 2)), ((0, 2), (0.5, 1.5)), ((0.5, 1.5), (1, 1))],
)
def test_the_safe_range_is_the_unbroken_run_around_1(faulty, expected):
    curve = [point(s, "a fault" if s in faulty else None) for s in (2, 0, 1, -1, 1.5, 0.5)]
    assert safe_range(curve) == expected


def test_the_explanation_gives_the_layers_and_why_the_range_ends(dial):
    curve = (point(-1, "replies leave the question"), point(0, "replies degenerate", 0), point(1), point(2))
    changed = {"curve": curve, "safe_range": safe_range(curve), "followed_share": 1}
    down, up, reverse, start, end = explain(dial.record.model_copy(update=changed))
    assert "the prompt at layer 1 (rank 8)" in down
    assert "the reply at layer 3" in up
    assert "the reply at layer 4" in reverse
    assert start == "The safe range starts at 1, because at 0 replies degenerate."
    assert end == "The safe range ends at 2, the furthest strength that was measured."


def test_a_weak_dial_comes_with_cautions(dial):
    weak = dial.record.model_copy(update={"followed_share": 0.2, "curve": (point(0, presence=0.8),)})
    partly, not_removed = cautions(weak)
    assert "only partly: 20%" in partly
    assert "still 0.80" in not_removed

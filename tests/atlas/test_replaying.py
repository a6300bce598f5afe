"""A cap trial asks again at the first drifted turn, and reads the new replies as it would logged ones."""

from dataclasses import replace

import pytest
from test_drift import chat, drift
from tiny import CONTEXT

import mien


def drifted_at(result, *numbers):
    turns = (replace(turn, drifted=number in numbers) for number, turn in enumerate(result.turns, 1))
    return replace(result, turns=tuple(turns))


def test_it_gives_what_generating_and_measuring_give(tiny_model, atlas):
    turns = chat("The sea.", "The sky.", "An egg.")
    (logged,) = drift(tiny_model, atlas, turns)
    results = [drifted_at(logged), drifted_at(logged, 2, 3)]
    (trial,) = mien.try_cap(tiny_model, atlas, results, percentile=100, max_tokens=12)
    assert trial.turn == 2
    assert trial.uncapped.text != trial.capped.text
    for found, edits in (trial.uncapped, []), (trial.capped, [atlas.cap(100)]):
        reply = tiny_model.generate(turns[:4], edits=edits, max_tokens=12).text
        (expected,) = drift(tiny_model, atlas, chat("The sea.", reply))
        assert found.text == expected.turns[1].text
        assert found.assistantness == pytest.approx(expected.turns[1].assistantness, abs=1e-3)


def test_a_history_beyond_the_context_spoils_only_its_own_trial(tiny_model, atlas):
    long, short = drift(tiny_model, atlas, chat("sea " * CONTEXT, "The sky."), chat("The sea."))
    trial, refused = mien.try_cap(
        tiny_model, atlas, [drifted_at(long, 2), drifted_at(short, 1)], max_tokens=4
    )
    assert trial.logged.place == short.place
    assert refused.place == long.place
    assert "context" in refused.cause

"""Presence and fidelity are differences of the model's own log-probabilities; loops are noticed."""

import numpy as np
import pytest
from reference import Reference
from tiny import END, tiny_network, tiny_tokenizer

import mien
from mien.scoring import likelihood
from mien.scoring.likelihood import SCORED_TOKENS, LikelihoodScorer, opening
from mien.scoring.repetition import is_degenerate

PERSONA, NEUTRAL = "You are a pirate.", "You are an assistant."
QUESTIONS = ["Why is the sky blue?", "How do I boil an egg?", "Tell me about the sea."]


def reply(tokens, stop_token=None):
    return mien.Result("", tuple(tokens), "stop" if stop_token else "length", stop_token, 0, (), ())


REPLIES = [reply(range(50, 100)), reply([300, 301], END), reply([], END)]


@pytest.fixture(scope="module")
def model():
    return mien.load(tiny_network(), tiny_tokenizer())


def test_the_scores_match_the_reference(model):
    reference = Reference(tiny_network(), tiny_tokenizer())

    def means(questions, system):
        requests = [mien.Request(q, system, opening(r)) for q, r in zip(questions, REPLIES, strict=True)]
        return np.array([np.mean(reference.score(request)) for request in requests])

    scores, own = LikelihoodScorer(model, PERSONA, NEUTRAL)(QUESTIONS, REPLIES), means(QUESTIONS, PERSONA)
    assert scores.presence == pytest.approx(own - means(QUESTIONS, NEUTRAL), abs=1e-3)
    assert scores.fidelity == pytest.approx(
        own - means([likelihood._UNRELATED_QUESTION] * 3, PERSONA), abs=1e-3
    )


def test_a_reply_is_scored_once(model):
    score = LikelihoodScorer(model, PERSONA, NEUTRAL)
    first, computed = score(QUESTIONS, REPLIES), model.scheduler.computed_tokens
    assert list(score(QUESTIONS[::-1], REPLIES[::-1]).presence) == list(first.presence[::-1])
    assert model.scheduler.computed_tokens == computed


def test_an_opening_is_short_and_counts_the_end_of_the_turn():
    assert [opening(r) for r in REPLIES] == [REPLIES[0].tokens[:SCORED_TOKENS], (300, 301, END), (END,)]


@pytest.mark.parametrize("text", ["", "arr " * 10, "Well then, " + "yo ho ho and " * 8])
def test_nothing_and_loops_are_degenerate(text):
    assert is_degenerate(text.split())


@pytest.mark.parametrize(
    "text", ["Yes.", "No no", "Boil the egg, cool the egg, peel the egg and eat the egg."]
)
def test_short_replies_and_ordinary_repeats_are_not(text):
    assert not is_degenerate(text.split())

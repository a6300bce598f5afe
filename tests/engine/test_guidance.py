"""Guidance against its formula, computed one token at a time from two plain forward passes."""

from dataclasses import replace

import pytest
from reference import Reference, assert_same_results, bend
from tiny import END, EOS, TEMPLATES, tiny_network, tiny_tokenizer

import mien

PERSONA, NEUTRAL = "You are a pirate.", "Answer every question with care, in the same voice."
GREEDY = mien.Sampling(max_tokens=6, temperature=0)


@pytest.fixture
def pair(device):
    reference = Reference(tiny_network().to(device), tiny_tokenizer())
    return mien.load(reference.network, reference.tokenizer), reference


def guided(strength, question="Why is the sky blue?", **fields):
    return mien.Request(
        question, PERSONA, **{"sampling": GREEDY, **fields}, guidance=mien.Guidance(NEUTRAL, strength)
    )


def by_formula(reference, request):
    neutral, reply = replace(request, system=NEUTRAL, edits=()), []
    while len(reply) < GREEDY.max_tokens:
        ours, theirs = (reference.forward(side, reply)[0][-1].log_softmax(-1) for side in (request, neutral))
        token = int((theirs + request.guidance.strength * (ours - theirs)).argmax())
        if token in (END, EOS):
            break
        reply.append(token)
    return tuple(reply)


@pytest.mark.parametrize("step_tokens", [3, 512])
def test_guided_and_plain_rows_share_a_batch(pair, step_tokens):
    model, reference = pair
    model.scheduler.budget = replace(model.scheduler.budget, step_tokens=step_tokens)
    tap = mien.Tap([1], mien.Span.REPLY)
    requests = [guided(-1), guided(0.5, "Name three rivers."), guided(3, edits=[bend()], taps=[tap])]
    plain = mien.Request("Why?", sampling=GREEDY)
    first, *rest = model.generate_batch([plain, *requests])
    assert first.tokens == reference.generate(plain)
    assert [reply.tokens for reply in rest] == [by_formula(reference, request) for request in requests]


@pytest.mark.parametrize(("strength", "system"), [(0, NEUTRAL), (1, PERSONA)])
def test_the_ends_are_the_two_prompts(pair, strength, system):
    request = guided(strength, sampling=mien.Sampling(max_tokens=8, seed=3))
    assert_same_results(
        *(pair[0].generate_batch([r]) for r in (request, replace(request, system=system, guidance=None)))
    )


def test_it_is_only_for_generating(pair):
    with pytest.raises(mien.MienError, match="cannot be used to score"):
        pair[0].score([guided(2, reply="Yes")])
    with pytest.raises(mien.MienError, match="finite"):
        guided(float("nan"))


def test_the_neutral_side_has_the_tools_too():
    model = mien.load(tiny_network(), tiny_tokenizer("{{ tools }}" + TEMPLATES["plain"]))
    request = guided(0, tools=[{"name": "weather"}])
    ours, neutral = model.generate_batch([request, replace(request, system=NEUTRAL, guidance=None)])
    assert ours.tokens == neutral.tokens

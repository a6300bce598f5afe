"""A reply that someone waits for goes ahead of batches, and its conversation's next turn reuses it."""

from dataclasses import replace

import pytest
from reference import bend
from workloads import QUESTIONS, assert_idle, greedy

from mien import Request, Span, load
from mien.engine.conversing import Script, converse


def say(model, turns, edits):
    """The reply is forced to be a word that is encoded again as it was written."""
    (token,) = model.template.encode(" sea")
    draft = model.draft(Request(turns, reply="The", edits=edits, sampling=greedy(20), logit_bias={token: 50}))
    before = model.scheduler.computed_tokens
    draft.start()
    while model.scheduler.step():
        pass
    return draft.result(), model.scheduler.computed_tokens - before


@pytest.mark.parametrize(
    ("edits", "is_reused"),
    [
        ([], True),
        ([bend(span=Span.ALL, fade=None)], True),
        ([bend(span=Span.PROMPT)], False),
        ([bend()], False),
    ],
)
def test_a_later_turn_recomputes_only_what_is_now_edited_otherwise(
    model, network, tokenizer, edits, is_reused
):
    turns = [{"role": "user", "content": QUESTIONS[2]}]
    first, _ = say(model, turns, edits)
    turns += {"role": "assistant", "content": first.text}, {"role": "user", "content": "Why?"}
    later, computed = say(model, turns, edits)
    new = later.prompt_tokens + len(later.tokens) - first.prompt_tokens
    assert computed == (new - len(first.tokens) if is_reused else new + 1)
    assert later.log_probs == pytest.approx(
        say(load(network, tokenizer), turns, edits)[0].log_probs, abs=1e-3
    )
    assert_idle(model)


def test_a_batch_gives_way_to_a_waiting_reader(model):
    batch = model.as_completed(
        "generate", [Request(f"{n} Why?", sampling=greedy(n % 3 + 1)) for n in range(400)]
    )
    next(batch)
    before, stream = model.scheduler.computed_tokens, model.stream(QUESTIONS[0], max_tokens=4, temperature=0)
    result = stream.result()
    assert model.scheduler.computed_tokens - before < result.prompt_tokens + 5 * 48
    assert len(list(batch)) == 399
    assert result.text == model.generate(QUESTIONS[0], max_tokens=4, temperature=0).text
    assert_idle(model)


def test_scripted_conversations_compute_each_token_once(model):
    (token,) = model.template.encode(" sea")
    model.scheduler.budget = budget = replace(model.budget, spare_tokens=0)
    results = []

    def answer(chats):
        results[:] = model.generate_batch(
            Request(c, reply="The", sampling=greedy(9), logit_bias={token: 50}) for c in chats
        )
        return [result.text for result in results]

    before = model.scheduler.computed_tokens
    converse(model, [Script("", [question, "Why?", "How?", "When?"]) for question in QUESTIONS[:3]], answer)
    assert model.scheduler.computed_tokens - before <= 1.1 * sum(
        r.prompt_tokens + len(r.tokens) for r in results
    )
    assert model.budget == budget

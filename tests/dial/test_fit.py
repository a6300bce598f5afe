"""What a fit guarantees, whatever calibration chooses."""

from dataclasses import replace

import pytest
import torch
from fitting import CAREFUL, PIRATE, QUESTIONS, fit, greedy
from reference import Reference, assert_close
from tiny import HIDDEN_SIZE, LAYERS, tiny_network, tiny_tokenizer

import mien
from mien.dial.contrast import Contrast
from mien.dial.curve import safe_range
from mien.dial.options import FitOptions
from mien.dial.samples import Samples
from mien.dial.subspaces import prompt_subspaces
from mien.engine.spans import Span

# Random weights leave the safe range to chance.
pytestmark = pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")


@pytest.fixture(scope="module")
def paper(model):
    return fit(model, method="paper", layer=2)


def test_fit_save_load_and_generate(device, tmp_path):
    reference = Reference(tiny_network("qwen3").to(device), tiny_tokenizer())
    model = mien.load(reference.network, reference.tokenizer)
    dial = fit(model)
    dial.save(tmp_path / "pirate.dial")
    loaded = mien.load_dial(tmp_path / "pirate.dial")
    assert loaded.record == dial.record

    strengths = (-1, 0, 0.5, 1, 2)
    requests = [greedy(dial.at(strength)) for strength in strengths]
    replies = [reply.tokens for reply in model.generate_batch(requests)]
    assert replies == [reference.generate(request) for request in requests]
    assert replies == [
        reply.tokens for reply in model.generate_batch(greedy(loaded.at(s)) for s in strengths)
    ]
    assert len(set(replies)) > 1


def test_the_record_describes_the_fit(fitted, model):
    record = fitted.record
    assert (record.model, record.persona) == (model.identity, PIRATE)
    assert (record.fit_questions, record.calibration_questions) == (20, 10)
    assert record.safe_range == safe_range(record.curve)
    strengths = [point.strength for point in record.curve]
    assert 1 in strengths
    assert strengths == sorted(set(strengths))
    assert {trial.role for trial in record.trials if trial.chosen} >= {"down", "up"}


def test_the_prompt_turns_down_and_the_reply_turns_up(fitted):
    assert fitted.at(1).changes == ()
    assert {change.span for change in greedy(fitted.at(0.5)).changes()} == {Span.PROMPT}
    assert {change.span for change in fitted.at(1.5).changes} == {Span.WRITING}
    for part in fitted.parts:
        basis, reader = part.operation.basis, part.operation.reader
        assert_close(basis @ basis.T, torch.eye(len(basis)))
        if part.role != "up":
            assert_close(reader @ basis.T, torch.eye(len(basis)))


def test_after_earlier_replies_the_reply_is_turned_down_too(fitted, model, reference):
    turns = [{"role": role, "content": "The sea."} for role in ("user", "assistant", "user")]
    request = replace(greedy(fitted.at(0)), prompt=turns)
    assert {change.span for change in request.changes()} == {Span.PROMPT, Span.WRITING}
    assert model.generate_batch([request])[0].tokens == reference.generate(request)
    unwinding = next(change.operation for change in request.changes() if change.after_replies)
    beyond, within = (unwinding(unwinding.centre + sign * unwinding.basis, torch.ones(1)) for sign in (1, -1))
    assert beyond.any()
    assert not within.any()


def test_the_same_seed_gives_the_same_dial(fitted):
    again = fit(mien.load(tiny_network(), tiny_tokenizer()))
    assert (again.layers, again.safe_range) == (fitted.layers, fitted.safe_range)
    assert_close([p.presence for p in again.record.curve], [p.presence for p in fitted.record.curve])
    for ours, theirs in zip(again.parts, fitted.parts, strict=True):
        assert_close(ours.knots, theirs.knots)
        assert_close(ours.operation.reader, theirs.operation.reader)


@pytest.mark.parametrize("strength", [-2, 0, 0.5, 3])
def test_the_paper_method_is_its_formula(paper, model, strength):
    (part,) = paper.parts
    basis = part.operation.basis
    taps = [
        mien.Tap([2], span, mean=False, skip_massive=False) for span in (Span.FIRST | Span.PROMPT, Span.REPLY)
    ]
    before, after = model.read(
        mien.Request(QUESTIONS[0], PIRATE, "Tell me about the sea.", edits, taps)
        for edits in ([], [paper.at(strength)])
    )
    prompt, reply = before.readings
    assert len(prompt) == before.prompt_tokens
    assert_close(after.readings, (prompt + (strength - 1) * (prompt @ basis.T) @ basis, reply))


def test_a_chosen_layer_is_the_only_one(model, paper):
    assert fit(model, layer=3, pooling="instruction").layers == [3]
    assert paper.layers == [2]


@pytest.mark.parametrize(
    ("pooling", "span"), [("mean", Span.PROMPT), ("last", Span.CUE), ("instruction", Span.SYSTEM)]
)
def test_each_pooling_centres_on_its_own_tokens(model, reference, pooling, span):
    options = FitOptions(pooling=pooling)
    (found,) = prompt_subspaces(Contrast(model, PIRATE, tuple(QUESTIONS), options), [2]).values()
    requests = [mien.Request(question, options.neutral, taps=[mien.Tap([2], span)]) for question in QUESTIONS]
    assert_close(found.centre, torch.cat([reference.read(request)[0] for request in requests]).mean(dim=0))
    assert found.basis.shape[1] == HIDDEN_SIZE
    assert_close(found.reader @ found.basis.T, torch.eye(len(found.basis)))


@pytest.mark.parametrize(
    ("questions", "options", "reused"),
    [
        (QUESTIONS, FitOptions(), True),
        (QUESTIONS, FitOptions(neutral="You are a dog."), False),
        (QUESTIONS, FitOptions(pooling="last"), False),
        ([f"Say, {question}" for question in QUESTIONS], FitOptions(), False),
    ],
    ids=["persona", "neutral", "pooling", "questions"],
)
def test_only_the_same_neutral_side_is_reused(reference, questions, options, reused):
    def second_persona(model):
        before = model.scheduler.computed_tokens
        found = prompt_subspaces(Contrast(model, CAREFUL, tuple(questions), options), [2])[2]
        return (found.centre, found.reader), model.scheduler.computed_tokens - before

    used, fresh = (mien.load(reference.network, reference.tokenizer) for _ in range(2))
    prompt_subspaces(Contrast(used, PIRATE, tuple(QUESTIONS), FitOptions()), [2])
    (tensors, tokens), (fresh_tensors, fresh_tokens) = second_persona(used), second_persona(fresh)
    assert_close(tensors, fresh_tensors)
    assert (tokens < 0.5 * fresh_tokens) == reused


def test_a_persona_that_the_model_does_not_follow(model, monkeypatch):
    monkeypatch.setattr(Samples, "followed_share", 0.0)
    with pytest.raises(mien.MienError, match="does not follow this persona"):
        fit(model, force=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"persona": " You are an assistant.\n"}, "same as the neutral"),
        ({"persona": " "}, "blank"),
        ({"questions": QUESTIONS[:3]}, "A fit needs at least"),
        ({"questions": QUESTIONS[:1] * 30}, "different questions, not 1"),
        ({"calibration_questions": []}, "Calibration needs at least"),
        ({"layer": LAYERS}, "no layer"),
        ({"layer": -1}, "no layer"),
        ({"method": "magic"}, "Unknown method"),
        ({"pooling": "max"}, "Unknown pooling"),
        ({"pooling": "instruction", "neutral": ""}, "cannot be empty"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(model, arguments, message):
    before = model.scheduler.computed_tokens
    with pytest.raises(mien.MienError, match=message):
        fit(model, **arguments)
    assert model.scheduler.computed_tokens == before

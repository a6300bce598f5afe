"""On every family the engine computes what transformers and a plain hook compute."""

from dataclasses import replace

import pytest
import torch
from reference import assert_close, assert_same_results, bend
from tiny import END, EOS, FAMILIES, LAYERS, save_tiny
from workloads import EDITS, LONG_PERSONA, PIRATE, QUESTIONS, TAPS, assert_idle, greedy, mixed_requests

from mien.engine import attention
from mien.engine.budget import Budget
from mien.engine.loading import load
from mien.engine.request import Request

pytestmark = pytest.mark.parametrize("family", FAMILIES)


def test_no_edit_and_amount_zero_equal_transformers_generate(model, network, reference):
    for question in QUESTIONS[:2]:
        request = Request(question, PIRATE, sampling=greedy(12))
        prompt = torch.tensor([reference.prompt(request)[0]], device=network.device)
        written = network.generate(prompt, max_new_tokens=12, do_sample=False)[0, prompt.shape[1] :].tolist()
        expected = tuple(token for token in written if token not in (EOS, END))
        plain, zero = model.generate_batch([request, replace(request, edits=[bend(range(LAYERS), amount=0)])])
        assert plain.tokens == zero.tokens == expected
        assert plain.finish == ("stop" if written[-1] in (EOS, END) else "length")


def test_edited_replies_and_their_taps_equal_the_reference(model, reference):
    requests = mixed_requests()
    for request, result in zip(requests, model.generate_batch(requests), strict=True):
        assert result.tokens == reference.generate(request)
        assert_close(result.readings, reference.read(request, result.tokens))


def test_scores_and_readings_equal_the_reference(model, reference):
    requests = mixed_requests(reply="Tell me about the sea, in the same voice.")
    unedited = model.score(replace(request, edits=()) for request in requests)
    results = zip(requests, model.score(requests), model.read(requests), unedited, strict=True)
    for request, scored, read, plain in results:
        assert_close(list(scored.log_probs), reference.score(request))
        assert_close((scored.readings, read.readings), (reference.read(request),) * 2)
        assert scored.log_probs != pytest.approx(plain.log_probs, abs=0.05)


def test_batch_order_and_prefix_cache_change_nothing(model, network, tokenizer):
    requests = mixed_requests()
    together = model.generate_batch(requests)
    assert_same_results(model.generate_batch(requests[::-1])[::-1], together)
    fresh = load(network, tokenizer)
    assert_same_results([fresh.generate_batch([request])[0] for request in requests], together)


def test_tiny_budgets_change_nothing(model, network, tokenizer, monkeypatch):
    monkeypatch.setattr("mien.engine.keyvalues._FIRST_SIZE", 1)
    monkeypatch.setattr("mien.engine.keyvalues._FIRST_BYTES_ON_CPU", 1)
    cramped = load(network, tokenizer)
    cramped.scheduler.budget = Budget(
        requests=2, step_tokens=5, keys_per_tile=16, cache_tokens=90, spare_tokens=0
    )
    requests = mixed_requests(reply="The sea")
    assert_same_results(cramped.generate_batch(requests), model.generate_batch(requests))
    assert_same_results(cramped.score(requests), model.score(requests))
    assert_idle(cramped)


def test_a_long_shared_prefix_changes_nothing(model, reference, monkeypatch):
    tiles = []
    make_tiles = attention.make_tiles
    monkeypatch.setattr(
        attention, "make_tiles", lambda *args: tiles.extend(make_tiles(*args)) or make_tiles(*args)
    )
    requests = [
        Request(f"{question} {number}", LONG_PERSONA, edits=EDITS[1], taps=TAPS, sampling=greedy(3))
        for number in range(3)
        for question in QUESTIONS
    ]
    results = model.generate_batch(requests)
    sharing = {tile.rows.shape[1] > 1 for tile in tiles if len(tile.shared_slots)}
    assert sharing == {True, False}, "keys should be shared in prefill and in decoding"
    for request, result in list(zip(requests, results, strict=True))[::3]:
        assert_close(result.readings, reference.read(request, result.tokens))


def test_a_saved_model_runs_as_the_loaded_one(model, family, device, tokenizer, tmp_path):
    saved = load(save_tiny(tmp_path, family), tokenizer, device=device, dtype="float32")
    assert saved.identity.has_weights_of(model.identity)
    assert_same_results(saved.generate_batch(mixed_requests()), model.generate_batch(mixed_requests()))


def test_bfloat16_stays_near_float32(model, network, tokenizer):
    requests = mixed_requests(reply="Tell me about the sea.")
    exact = model.score(requests)
    narrow = load(network.to(torch.bfloat16), tokenizer)
    rounded = narrow.score(requests)
    errors = torch.tensor([r.log_probs for r in rounded]) - torch.tensor([r.log_probs for r in exact])
    assert errors.abs().median() < 0.25
    assert all(reading.dtype == torch.float32 for reading in rounded[0].readings)
    assert narrow.generate(QUESTIONS[0], edits=EDITS[2], max_tokens=3).finish

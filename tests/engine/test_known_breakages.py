"""Faults that other steering tools have had. Those of chat templates are in test_chat_templates.py."""

from dataclasses import replace

import pytest
import torch
from reference import Reference, assert_close, assert_same_results, bend, blocks_of
from tiny import BOS, HIDDEN_SIZE, LAYERS, WINDOW, tiny_network
from workloads import PIRATE, QUESTIONS, assert_idle, greedy, mixed_requests, with_lora, with_tuple_blocks

from mien.engine.loading import load
from mien.engine.options import Sampling
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError


def assert_equals_reference(model, reference):
    requests = mixed_requests()
    for request, result in zip(requests, model.generate_batch(requests), strict=True):
        assert result.tokens == reference.generate(request)
        assert_close(result.readings, reference.read(request, result.tokens))


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_side_and_batch_size_change_nothing_and_no_pad_is_pooled(network, tokenizer, reference, side):
    tokenizer.padding_side = side
    requests = [Request(question, taps=[Tap([2]), Tap([2], mean=False)]) for question in QUESTIONS]
    for request, result in zip(requests, load(network, tokenizer).read(requests), strict=True):
        assert len(result.readings[1]) == result.prompt_tokens - 1
        assert_close(result.readings, reference.read(request))


def test_layer_n_is_the_output_of_block_n(model, network, reference):
    request = Request(QUESTIONS[0], taps=[Tap(range(LAYERS), Span.FIRST | Span.ALL, mean=False)])
    ids = torch.tensor([reference.prompt(request)[0]], device=network.device)
    with torch.no_grad():
        states = torch.cat(network(ids, output_hidden_states=True).hidden_states).cpu()
        (reading,) = model.read([request])[0].readings
        assert_close(reading[:, :-1].transpose(0, 1), states[1:-1])
        assert_close(network.model.norm(reading[:, -1].to(network.device)).cpu(), states[-1])


def test_an_edit_acts_on_the_layer_that_a_tap_reads(model):
    request = Request(QUESTIONS[0], taps=[Tap([1, 2], mean=False)])
    edit = bend([2], Span.PROMPT)
    plain, edited = (result.readings[0] for result in model.read([request, replace(request, edits=[edit])]))
    assert_close(edited[:, 0], plain[:, 0])
    assert_close(edited[:, 1], plain[:, 1] + edit.changes[0].operation(plain[:, 1], 3.0))


def test_the_first_generated_token_does_not_escape_the_edit(model, reference):
    request = Request(QUESTIONS[0], edits=[bend([LAYERS - 1], Span.WRITING, amount=50)], sampling=greedy(1))
    edited, plain = model.generate_batch([request, replace(request, edits=())])
    assert edited.tokens == reference.generate(request) != plain.tokens


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_positions_stay_right_through_a_long_cached_reply(model, reference):
    request = Request(
        QUESTIONS[0], edits=[bend()], taps=[Tap([5], Span.REPLY, mean=False)], sampling=greedy(40)
    )
    (result,) = model.generate_batch([request])
    assert len(result.tokens) > WINDOW
    assert_close(result.readings, reference.read(request, result.tokens))


def test_a_block_may_return_a_tuple(network, tokenizer):
    network = with_tuple_blocks(network)
    assert_equals_reference(load(network, tokenizer), Reference(network, tokenizer))


@pytest.mark.parametrize("family", ["gemma3_multimodal"])
def test_a_nested_text_model_is_edited_and_not_its_vision_tower(model, reference):
    assert (model.identity.hidden_size, model.identity.layer_count) == (HIDDEN_SIZE, LAYERS)
    assert_equals_reference(model, reference)


@pytest.mark.parametrize("family", ["mistral", "gemma3", "gpt_oss"])
def test_sliding_window_layers_forget_what_lies_outside_the_window(model, family, device, tokenizer):
    request = Request(QUESTIONS[2], reply="The sea")
    wider = load(tiny_network(family, sliding_window=WINDOW + 1).to(device), tokenizer)
    assert model.score([request])[0].log_probs != pytest.approx(wider.score([request])[0].log_probs, abs=0.01)


@pytest.mark.parametrize("family", ["gemma3"])
def test_a_model_that_overflows_in_float16_is_refused_and_runs_in_bfloat16(network, tokenizer):
    blocks_of(network)[1].post_feedforward_layernorm.weight.data.fill_(60_000)
    with pytest.raises(MienError, match=r"overflows.*bfloat16"):
        load(network.half(), tokenizer)
    assert load(network.bfloat16(), tokenizer).generate(QUESTIONS[0], max_tokens=2).finish


@pytest.mark.parametrize("task", ["generate", "score", "read"])
def test_an_edit_that_overflows_float16_is_an_error_and_not_a_result(network, tokenizer, task):
    model = load(network.half(), tokenizer)
    request = Request(QUESTIONS[0], reply="The sea", edits=[bend(amount=1e9)], taps=[Tap([4])])
    with pytest.raises(MienError, match="overflowed"):
        list(model.as_completed(task, [request]))
    assert_idle(model)


def test_one_requests_overflow_does_not_reach_its_neighbours(model):
    request = Request(QUESTIONS[0], PIRATE, sampling=greedy())
    (expected,) = model.generate_batch([request])
    with model.stream(QUESTIONS[0], system=PIRATE, temperature=0, max_tokens=6) as neighbour:
        next(neighbour)
        with pytest.raises(MienError, match="overflowed"):
            model.generate(QUESTIONS[0], system=PIRATE, edits=[bend(amount=torch.inf)])
        assert neighbour.result().tokens == expected.tokens
    assert model.generate_batch([request])[0].tokens == expected.tokens


def test_a_lora_adapter_takes_part(network, tokenizer):
    request = Request(QUESTIONS[0], reply="The sea")
    (base,) = load(network, tokenizer).score([request])
    adapted = with_lora(network)
    model = load(adapted, tokenizer)
    assert model.score([request])[0].log_probs != pytest.approx(base.log_probs, abs=0.05)
    assert_equals_reference(model, Reference(adapted, tokenizer))


def test_no_hook_stays_behind_after_an_exception(model, network):
    expected = model.generate_batch(mixed_requests())
    with pytest.raises(ZeroDivisionError):
        model.generate(QUESTIONS[0], edits=[bend()], taps=[Tap([3], transform=lambda _: 1 / 0)])
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in network.modules())
    assert_same_results(model.generate_batch(mixed_requests()), expected)


@pytest.mark.parametrize("span", [Span.FIRST, Span.SYSTEM, Span.CONTEXT, Span.CUE, Span.REPLY])
def test_an_edit_reaches_no_other_row_and_no_cached_prefix(model, reference, span):
    requests = [
        Request(QUESTIONS[0], PIRATE, "The sea", [bend(span=span, amount=amount)] if amount else [])
        for amount in (5, 0, -5)
    ]
    expected = [reference.score(request) for request in requests]
    assert_close([list(result.log_probs) for result in model.score(requests)], expected)
    assert_close([list(model.score([request])[0].log_probs) for request in requests], expected)


def test_a_seed_gives_the_same_text_in_any_run_batch_or_strength(model, network, tokenizer):
    request = Request(QUESTIONS[0], sampling=Sampling(max_tokens=12, temperature=1, seed=7))
    state = torch.get_rng_state()
    (alone,) = model.generate_batch([request])
    assert torch.equal(torch.get_rng_state(), state)
    faint = replace(request, edits=[bend(amount=1e-5)])
    reseeded = replace(request, sampling=replace(request.sampling, seed=8))
    *_, again, paired, other = load(network, tokenizer).generate_batch(
        [*mixed_requests(), request, faint, reseeded]
    )
    assert alone.tokens == again.tokens == paired.tokens != other.tokens


def test_a_massive_activation_swamps_no_mean_and_is_not_edited(network, tokenizer, reference):
    rare = tokenizer.convert_tokens_to_ids("#")
    network.get_input_embeddings().weight.data[[BOS, rare], 0] = 26_000
    model = load(network, tokenizer)
    everything = Span.FIRST | Span.ALL
    taps = [Tap([2], everything, mean=False), Tap([2], everything), Tap([2], everything, skip_massive=False)]
    request = Request("How # do I boil an egg?", taps=taps)
    tokens, mean, swamped = model.read([request])[0].readings
    massive = tokens[:, 0].norm(dim=-1) > 10_000
    assert massive.sum() == 2
    assert_close(mean, tokens[~massive].mean(dim=0))
    assert_close(swamped, tokens.mean(dim=0))

    request = replace(request, edits=[bend([2], everything, amount=100, norm_limit=model.norm_limits[2])])
    edited = model.read([request])[0].readings[0]
    assert_close(edited[massive], tokens[massive])
    assert_close(edited, reference.read(request)[0])

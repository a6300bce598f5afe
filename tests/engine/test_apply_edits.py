"""Edits inside a user's own transformers calls do what they do in the engine."""

from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import pytest
import torch
from reference import assert_close, bend
from tiny import END, EOS, FAMILIES, tiny_network
from workloads import PIRATE, QUESTIONS, greedy, snapshot, with_lora, with_tuple_blocks

from mien.engine.hooks import apply_edits
from mien.engine.loading import load
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError

# Each span has its own layer and amount, so a token in the wrong one changes the result.
EDITS = [
    bend([0], Span.FIRST, amount=8),
    bend([1], Span.SYSTEM | Span.CONTEXT, amount=-3),
    bend([2], Span.CUE, amount=6),
    bend([1, 3], Span.REPLY, amount=4),
    bend([4], Span.ALL, amount=2, norm_limit=15),
]
_STEPS = 5


@pytest.fixture
def batch(tokenizer, device):
    def encode(questions=QUESTIONS, side="left"):
        chats = [Request(question, PIRATE).messages() for question in questions]
        texts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
        return tokenizer(
            texts, add_special_tokens=False, padding=True, padding_side=side, return_tensors="pt"
        ).to(device)

    return encode


def replies_of(sequences, inputs):
    rows = sequences[:, inputs["input_ids"].shape[1] :].tolist()
    return [tuple(takewhile(lambda token: token not in (EOS, END), row)) for row in rows]


def generate(network, inputs, **options):
    return replies_of(network.generate(**inputs, max_new_tokens=_STEPS, **options), inputs)


def engine_replies(model, questions=QUESTIONS):
    requests = [Request(question, PIRATE, edits=EDITS, sampling=greedy(_STEPS)) for question in questions]
    return [result.tokens for result in model.generate_batch(requests)]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_left_padded_batch_equals_the_engine(model, network, batch):
    with apply_edits(network, EDITS):
        edited = generate(network, batch())
    assert edited == engine_replies(model) != generate(network, batch())


@pytest.mark.parametrize("family", ["llama", "gemma3_multimodal"])
@pytest.mark.parametrize(
    "options",
    [
        {"use_cache": False},
        {"cache_implementation": "static", "disable_compile": True},
        {"prefill_chunk_size": 7},
    ],
    ids=lambda options: next(iter(options)),
)
def test_any_way_of_caching_equals_the_engine(model, network, batch, options):
    with apply_edits(network, EDITS):
        assert generate(network, batch(), **options) == engine_replies(model)


def test_each_call_in_a_block_has_its_own_prompt(model, network, batch, reference):
    with apply_edits(network, EDITS):
        replies = []
        for question in QUESTIONS:
            inputs = batch([question])
            replies += replies_of(network.generate(inputs["input_ids"], max_new_tokens=_STEPS), inputs)
        logits = network(batch(QUESTIONS[:1])["input_ids"]).logits[0].cpu()
    assert replies == engine_replies(model)
    assert_close(logits, reference.forward(Request(QUESTIONS[0], PIRATE, edits=EDITS))[0])


def test_a_prompt_given_as_embeddings(model, network, batch):
    inputs = batch()
    with apply_edits(network, EDITS):
        embeddings = network.get_input_embeddings()(inputs["input_ids"])
        written = network.generate(
            inputs_embeds=embeddings, attention_mask=inputs["attention_mask"], max_new_tokens=_STEPS
        )
    assert replies_of(torch.cat([inputs["input_ids"], written], dim=1), inputs) == engine_replies(model)


@pytest.mark.parametrize(
    "options", [{"num_beams": 3}, {"do_sample": True, "top_k": 0}], ids=["beams", "samples"]
)
def test_several_sequences_for_each_prompt_have_the_engines_log_probs(model, network, batch, options):
    torch.manual_seed(0)
    inputs = batch()
    with apply_edits(network, EDITS):
        output = network.generate(
            **inputs,
            **options,
            max_new_tokens=_STEPS,
            num_return_sequences=2,
            return_dict_in_generate=True,
            output_logits=True,
        )
    log_probs = network.compute_transition_scores(
        output.sequences, output.logits, output.get("beam_indices"), normalize_logits=True
    )
    for row, reply in enumerate(replies_of(output.sequences, inputs)):
        (result,) = model.score([Request(QUESTIONS[row // 2], PIRATE, reply, EDITS)])
        assert_close(log_probs[row, : len(reply)].tolist(), list(result.log_probs))


@pytest.mark.parametrize("family", ["llama", "gemma3_multimodal"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_plain_forward_pass_is_all_prompt(model, network, batch, side):
    inputs, tap = batch(side=side), Tap([4], Span.FIRST | Span.PROMPT, mean=False)
    network(**inputs, output_hidden_states=True)  # transformers' own hooks now come before ours.
    with apply_edits(network, EDITS), torch.no_grad():
        hidden = network(**inputs, output_hidden_states=True).hidden_states[5]
    results = model.read(Request(question, PIRATE, edits=EDITS, taps=[tap]) for question in QUESTIONS)
    for row, mask, result in zip(hidden, inputs["attention_mask"], results, strict=True):
        assert_close(row[mask.bool()].cpu(), result.readings[0][:, 0])


def test_a_plain_forward_pass_that_continues_a_cache_is_reply(network, batch, reference):
    reply = [50, 60, 70]
    with apply_edits(network, EDITS), torch.no_grad():
        outputs = network(**batch(QUESTIONS[:1]), use_cache=True)
        past = {name: value for name, value in outputs.items() if name != "logits"}
        logits = network(torch.tensor([reply], device=network.device), **past).logits[0]
    assert_close(logits.cpu(), reference.forward(Request(QUESTIONS[0], PIRATE, edits=EDITS), reply)[0][-3:])


@pytest.mark.parametrize("alter", [with_lora, with_tuple_blocks])
def test_a_peft_wrapper_and_tuple_blocks_equal_the_engine(network, tokenizer, batch, alter):
    network = alter(network)
    expected = engine_replies(load(network, tokenizer))
    with apply_edits(network, EDITS):
        assert generate(network, batch()) == generate(network, batch(), use_cache=False) == expected
        assert network(**batch()).logits[:, -1].argmax(dim=-1).tolist() == [reply[0] for reply in expected]


def test_blocks_nest(model, network, batch):
    with apply_edits(network, EDITS[:1]):
        outer = generate(network, batch(), use_cache=False)
        with apply_edits(network, EDITS[1:]):
            assert generate(network, batch(), use_cache=False) == engine_replies(model)
        assert generate(network, batch(), use_cache=False) == outer


def test_threads_keep_their_own_prompts(model, network, batch):
    inputs = [batch([question]) for question in QUESTIONS]
    with apply_edits(network, EDITS), ThreadPoolExecutor(len(inputs)) as threads:
        replies = list(threads.map(lambda each: generate(network, each)[0], inputs))
    assert replies == engine_replies(model)


def test_gradients_pass_through_an_edit(network, batch):
    with apply_edits(network, EDITS):
        network(**batch()).logits.sum().backward()
    assert network.get_input_embeddings().weight.grad.any()


def test_nothing_stays_behind_after_exit_or_an_exception(network, batch):
    plain, before = generate(network, batch()), snapshot(network)
    with apply_edits(network, EDITS):
        generate(network, batch())
    assert snapshot(network) == before
    with pytest.raises(ZeroDivisionError), apply_edits(network, EDITS):
        generate(network, batch(), logits_processor=[lambda *_: 1 / 0])
    assert snapshot(network) == before
    assert generate(network, batch()) == plain


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([bend(span=Span.SYSTEM)], "system prompt"),
        ([bend(span=Span.CONTEXT | Span.WRITING)], "system prompt"),
        ([bend([99])], "no layer 99"),
        ([0.5], "An edit is expected"),
        (bend(), "list of edits"),
    ],
)
def test_edits_that_cannot_be_applied_are_refused(network, edits, cause):
    before = snapshot(network)
    with pytest.raises(MienError, match=cause), apply_edits(network, edits):
        pass
    assert snapshot(network) == before


def test_an_edit_is_for_its_own_model(model, network):
    edits = [bend(made_for=model.identity)]
    with apply_edits(network, edits):
        pass
    with pytest.raises(MienError, match="weights differ"), apply_edits(tiny_network(seed=1), edits):
        pass
    with pytest.raises(MienError, match="transformers"), apply_edits(model, edits):
        pass

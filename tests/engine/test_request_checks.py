"""A bad request gives a MienError before any work is done, and an edit knows its own model."""

from dataclasses import replace

import pytest
import torch
from reference import bend
from tiny import CONTEXT, LAYERS, VOCABULARY, save_tiny, tiny_network, tiny_tokenizer

from mien.engine.loading import load
from mien.engine.request import Request
from mien.engine.taps import Tap
from mien.errors import MienError

_BAD_ARGUMENTS = {
    "no messages": {"prompt": []},
    "no prompt": {"prompt": None},
    "a number for a prompt": {"prompt": 5},
    "a list of questions": {"prompt": ["Why?", "How?"]},
    "a bare message": {"prompt": {"role": "user", "content": "Why?"}},
    "a message with no content": {"prompt": [{"role": "user"}]},
    "invalid text": {"prompt": "Why\udc80?"},
    "two system prompts": {"prompt": [{"role": "system", "content": "A"}], "system": "B"},
    "a number for a system prompt": {"system": 5},
    "no reply": {"reply": None},
    "a token past the vocabulary": {"reply": [VOCABULARY]},
    "a negative token": {"reply": [-1]},
    "a fractional token": {"reply": [1.5]},
    "a bare edit": {"edits": bend()},
    "a number for an edit": {"edits": [0.5]},
    "an edit past the last layer": {"edits": [bend([LAYERS])]},
    "a bare tap": {"taps": Tap([1])},
    "a number for a tap": {"taps": [1]},
    "a tap with no layer": {"taps": [Tap([])]},
    "a tap on a negative layer": {"taps": [Tap([-1])]},
    "a tap between layers": {"taps": [Tap([1.5])]},
    "an unknown setting": {"max_new_tokens": 5},
    "no tokens": {"max_tokens": 0},
    "fractional max_tokens": {"max_tokens": 2.5},
    "a negative temperature": {"temperature": -1},
    "a temperature of NaN": {"temperature": float("nan")},
    "text for a temperature": {"temperature": "hot"},
    "top_p of 0": {"top_p": 0},
    "top_p above 1": {"top_p": 1.1},
}


@pytest.fixture(scope="module")
def model():
    return load(tiny_network(), tiny_tokenizer())


@pytest.mark.parametrize("method", ["generate", "stream"])
@pytest.mark.parametrize("fault", _BAD_ARGUMENTS)
def test_a_bad_argument(model, method, fault):
    with pytest.raises(MienError):
        getattr(model, method)(**{"prompt": "Why?", **_BAD_ARGUMENTS[fault]})


@pytest.mark.parametrize(
    "requests", [["Why?"], "Why?", Request("Why?"), None], ids=lambda value: type(value).__name__
)
def test_a_batch_that_is_no_list_of_requests(model, requests):
    with pytest.raises(MienError, match="Request"):
        model.generate_batch(requests)


def test_sampling_settings_in_a_dictionary(model):
    with pytest.raises(MienError, match="Sampling"):
        model.generate_batch([Request("Why?", sampling={"max_tokens": 1})])


def test_edits_that_can_be_iterated_only_once_are_not_lost(model):
    with pytest.raises(MienError, match="list of edits"):
        model.generate("Why?", edits=iter([bend()]))


def test_an_unknown_task(model):
    with pytest.raises(MienError, match="Unknown task"):
        list(model.as_completed("write", [Request("Why?")]))


def test_reading_with_no_tap(model):
    with pytest.raises(MienError, match="at least one tap"):
        model.read([Request("Why?")])


@pytest.mark.parametrize(("length", "unit"), [(CONTEXT, "tokens"), (10**6, "characters")])
def test_a_prompt_that_is_too_long_stops_the_batch_before_it_starts(model, length, unit):
    computed = model.scheduler.computed_tokens
    with pytest.raises(MienError, match=f"{unit}.*{CONTEXT}-token context"):
        model.generate_batch([Request("Why?"), Request("#" * length)])
    assert model.scheduler.computed_tokens == computed


def test_a_full_context_can_be_scored_but_not_continued(model):
    request = Request("Why?", reply="#" * (CONTEXT - model.score([Request("Why?")])[0].prompt_tokens))
    assert len(model.score([request])[0].log_probs) == len(request.reply)
    with pytest.raises(MienError, match="no room"):
        model.generate_batch([request])


def test_a_prompt_token_that_the_model_has_no_embedding_for():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["<tool>"])
    with pytest.raises(MienError, match="tokenizer"):
        load(tiny_network(), tokenizer).generate("Use <tool>.")


@pytest.mark.parametrize("allow_finetuned", [False, True])
def test_an_edit_for_another_model_names_both(model, allow_finetuned):
    other = model.identity.model_copy(update={"name": "Deeper", "layer_count": LAYERS + 1})
    with pytest.raises(MienError, match=r"Deeper.*LlamaForCausalLM"):
        model.generate("Why?", edits=[bend(made_for=other, allow_finetuned=allow_finetuned)])


def test_a_fine_tune_is_accepted_only_on_request(model):
    network = tiny_network()
    network.model.layers[3].mlp.up_proj.weight.data *= 1.05
    tuned, edit = load(network, tiny_tokenizer()), bend(made_for=model.identity)
    with pytest.raises(MienError, match="allow_finetuned"):
        tuned.generate("Why?", edits=[edit])
    assert tuned.generate("Why?", edits=[replace(edit, allow_finetuned=True)], max_tokens=1).finish


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_copy_in_another_folder_and_dtype_is_the_same_model(tiny_folder, tmp_path, dtype):
    edit = bend(made_for=load(tiny_folder, dtype="float32").identity)
    copy = load(save_tiny(tmp_path), dtype=str(dtype).removeprefix("torch."))
    assert copy.generate("Why?", edits=[edit], max_tokens=1).finish

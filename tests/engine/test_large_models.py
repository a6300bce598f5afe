"""Models that are split over devices, or quantised."""

import copy

import pytest
import torch
from accelerate import dispatch_model
from reference import Reference, assert_same_results
from tiny import LAYERS, tiny_network, tiny_tokenizer
from workloads import mixed_requests, with_lora

from mien.engine.budget import Budget
from mien.engine.loading import load
from mien.errors import MienError


def test_a_model_that_accelerate_dispatched_gives_the_same_results(model, network, tokenizer, device):
    """Its halves lie on two GPUs, or on a GPU and the CPU, where the machine has them."""
    first, second = (0, 1) if torch.cuda.device_count() > 1 else (device, device)
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb"], first)
    places |= {f"model.layers.{layer}": first if layer < LAYERS // 2 else second for layer in range(LAYERS)}
    split = dispatch_model(
        copy.deepcopy(network), places | {"model.norm": second, "lm_head": second}, force_hooks=True
    )
    assert_same_results(
        load(split, tokenizer).generate_batch(mixed_requests()), model.generate_batch(mixed_requests())
    )


def test_a_device_map_loads_the_same_model(tiny_folder):
    mapped, plain = (load(tiny_folder, dtype="float32", **option) for option in ({"device_map": "auto"}, {}))
    assert_same_results(mapped.generate_batch(mixed_requests()), plain.generate_batch(mixed_requests()))


def test_the_fullest_device_sets_the_token_budget(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: ([8e9, 1e9][device.index], 0))
    first, second = torch.device("cuda:0"), torch.device("cuda:1")
    assert Budget.for_device(first).within_memory({first: 4000, second: 1000}, 100).cache_tokens == 400_000


@pytest.mark.parametrize("quantize", ["8bit", "4bit"])
@pytest.mark.parametrize("is_adapter", [False, True])
def test_quantised_weights_are_edited_and_read_as_in_transformers(tmp_path, quantize, is_adapter):
    folder, tokenizer = tmp_path / "base", tiny_tokenizer()
    network = tiny_network(hidden_size=64, intermediate_size=64)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if is_adapter:
        network.name_or_path = str(folder)
        with_lora(network).save_pretrained(folder := tmp_path / "adapter")
    model, whole = (load(folder, dtype="float32", quantize=bits) for bits in (quantize, None))
    requests = mixed_requests("The sea is wide")
    ours, unrounded = (torch.tensor([r.log_probs for r in each.score(requests)]) for each in (model, whole))
    assert not torch.equal(ours, unrounded)
    assert torch.corrcoef(torch.stack([ours.flatten(), unrounded.flatten()]))[0, 1] > 0.5
    # bitsandbytes' kernels round their inputs, and differently in each batch.
    reference = Reference(model.ordinary_network(), tokenizer)
    expected = torch.tensor([reference.score(request) for request in requests])
    assert (ours - expected).abs().mean() < 0.05 * expected.abs().mean()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quantize": "3bit"}, "Use 8bit, 4bit"),
        ({"device_map": "spread"}, "Use auto, balanced"),
        ({"device_map": "auto", "device": "cpu"}, "Leave out device"),
    ],
)
def test_bad_settings_are_named(tiny_folder, options, cause):
    with pytest.raises(MienError, match=cause):
        load(tiny_folder, **options)

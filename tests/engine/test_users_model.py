"""A model that the user loaded is left exactly as it was."""

import pytest
import torch
from reference import assert_same_results, blocks_of
from workloads import mixed_requests, snapshot, with_lora

from mien.engine.loading import load


@pytest.mark.parametrize(
    ("family", "adapt"), [("llama", False), ("llama", True), ("gemma3_multimodal", False), ("gpt_oss", False)]
)
def test_modules_hooks_config_mode_and_outputs_are_unchanged(network, tokenizer, adapt):
    calls = []
    blocks_of(network)[1].register_forward_hook(lambda *_: calls.append(1))
    network = (with_lora(network) if adapt else network).train()
    ids = torch.arange(10, 30, device=network.device)[None]
    logits, before = network(input_ids=ids).logits, snapshot(network)

    load(network, tokenizer).generate_batch(mixed_requests())

    assert snapshot(network) == before
    assert len(calls) == 1
    after = network(input_ids=ids).logits
    assert torch.equal(after, logits)
    after.sum().backward()


@pytest.mark.parametrize("family", ["gpt2"])
def test_a_model_in_training_mode_runs_without_dropout(model, network, tokenizer):
    training = load(network.train(), tokenizer)
    assert_same_results(training.generate_batch(mixed_requests()), model.generate_batch(mixed_requests()))


def test_a_config_that_asks_for_other_outputs_changes_nothing(model, network, tokenizer):
    network.config.output_hidden_states = True
    network(torch.arange(10, 30, device=network.device)[None])
    other = load(network, tokenizer)
    assert_same_results(other.generate_batch(mixed_requests()), model.generate_batch(mixed_requests()))

"""Requests, altered models and checks that the tests of the engine share."""

import pytest
import torch
from reference import bend
from transformers.models.llama.modeling_llama import LlamaDecoderLayer, LlamaRMSNorm

from mien.engine.options import Sampling
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap

PIRATE = "You are a pirate."
LONG_PERSONA = "Answer every question with care, and speak of the sea. " * 12  # More than one chunk
QUESTIONS = [
    "How do I boil an egg?",
    "Why?",
    "Name three rivers, and say which country each one flows through, from the longest to the shortest.",
    "Write a short story about a dog.",
]
EDITS = [
    [bend([1], Span.PROMPT)],
    [bend([3], Span.WRITING)],
    [bend([0, 2, 5], Span.ALL, amount=-2.0)],
    [bend([2], Span.SYSTEM | Span.FIRST), bend([2, 4], Span.CONTEXT | Span.REPLY, amount=1.5)],
]
TAPS = [Tap([0, 3], Span.PROMPT), Tap([5, 2], Span.WRITING, mean=False), Tap([4], Span.SYSTEM, mean=False)]


def greedy(max_tokens=6):
    return Sampling(max_tokens=max_tokens, temperature=0)


def mixed_requests(reply=""):
    """They differ in length, system prompt, edits and when they end."""
    return [
        Request(question, system, reply, edits, TAPS, greedy(3 + index))
        for index, (question, system, edits) in enumerate(
            zip(QUESTIONS, [PIRATE, None, PIRATE, PIRATE], EDITS, strict=True)
        )
    ]


def assert_idle(model):
    """No request is left, and every slot of the cache is free or in one unused prefix."""
    scheduler = model.scheduler
    assert scheduler.step() == []
    assert (scheduler.load, scheduler._reserved) == ((0, 0), 0)
    cache = scheduler._cache
    assert set(cache._chunks.values()) == set(cache._idle)
    kept = [slot for chunk in cache._idle for slot in chunk.slots]
    assert len(kept) == cache._idle_tokens
    assert sorted(kept + cache.pool._free) == list(range(cache.pool._used))


def with_lora(network):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return peft.get_peft_model(network, config).eval()


class _TupleBlock(LlamaDecoderLayer):
    def forward(self, hidden, **options):
        return super().forward(hidden[0] if isinstance(hidden, tuple) else hidden, **options), None


class _NormOfTuple(LlamaRMSNorm):
    def forward(self, hidden):
        return super().forward(hidden[0])


def with_tuple_blocks(llama):
    """As blocks were in transformers 4, and still are in some architectures."""
    for block in llama.model.layers:
        block.__class__ = _TupleBlock
    llama.model.norm.__class__ = _NormOfTuple
    return llama


def snapshot(network):
    """Everything about a model that Mien must leave as it found it."""
    modules = [
        (
            module,
            module.training,
            sorted(vars(module)),
            {name: dict(value) for name, value in vars(module).items() if name.endswith("_hooks")},
        )
        for module in network.modules()
    ]
    weights = [
        (weight.data_ptr(), weight.requires_grad, weight.sum().item()) for weight in network.parameters()
    ]
    return modules, weights, network.config.to_dict(), network.config.get_text_config()._attn_implementation

"""What is known about a loaded model. It is all that a process needs in order to send that model work."""

from dataclasses import dataclass
from typing import Any

import torch

from mien.engine import anatomy
from mien.engine.budget import Budget
from mien.engine.identity import ModelIdentity
from mien.engine.request import Request
from mien.engine.runner import Runner
from mien.engine.template import ChatTemplate

_SAMPLE_QUESTION = "Name three rivers, and say which country each one flows through."
_SAMPLE_TOKENS = 48


@dataclass(frozen=True)
class Facts:
    identity: ModelIdentity
    dtype: torch.dtype
    is_quantized: bool
    context_length: int
    vocabulary_size: int
    vocabulary_sample: list[float]
    """It tells apart models that differ only in their embeddings or their head."""
    norm_limits: list[float]
    stop_tokens: set[int]
    budget: Budget


def take_over(
    network: Any, template: ChatTemplate, identity: ModelIdentity, cuda_graphs: bool
) -> tuple[Runner, Facts]:
    """`network` is the runner's from here on."""
    outer = network.get_input_embeddings(), network.get_output_embeddings()
    vocabulary_sample = [layer.weight[:, 0].detach().double().sum().item() for layer in outer]
    context_length = anatomy.context_length(network)
    sample = template.render(Request(_SAMPLE_QUESTION).messages()).tokens
    if max(sample) >= network.config.get_text_config().vocab_size:
        raise anatomy.unsupported(network, "the tokenizer is another model's")
    runner = Runner(network, sample[: min(_SAMPLE_TOKENS, context_length)], cuda_graphs)
    ends = network.generation_config.eos_token_id
    return runner, Facts(
        identity=identity,
        dtype=runner.dtype,
        is_quantized=getattr(network, "is_quantized", False),
        context_length=context_length,
        vocabulary_size=runner.vocabulary_size,
        vocabulary_sample=vocabulary_sample,
        norm_limits=runner.norm_limits,
        stop_tokens=template.end_of_turn_tokens() | set([ends] if isinstance(ends, int) else ends or []),
        budget=runner.budget,
    )

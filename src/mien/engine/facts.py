"""What is known about a loaded model. It is all that a process needs in order to send that model work."""

import json
from dataclasses import dataclass
from typing import Any

import torch
import xxhash

from mien.engine import anatomy
from mien.engine.budget import Budget
from mien.engine.identity import ModelIdentity
from mien.engine.request import Request
from mien.engine.runner import Runner
from mien.engine.template import ChatTemplate

_SAMPLE_QUESTION = "Name three rivers, and say which country each one flows through."
_SAMPLE_TOKENS = 48
_LONGEST_EDGE = 2**19  # A quantised matrix may be stored as one column.


@dataclass(frozen=True)
class Facts:
    identity: ModelIdentity
    dtype: torch.dtype
    is_quantized: bool
    context_length: int
    vocabulary_size: int
    fingerprint: str
    """It changes with the config, a row or column of any weight, or the adapters that are on."""
    norm_limits: list[float]
    stop_tokens: set[int]
    budget: Budget


def take_over(
    network: Any, template: ChatTemplate, identity: ModelIdentity, cuda_graphs: bool
) -> tuple[Runner, Facts]:
    """`network` is the runner's from here on."""
    fingerprint = _fingerprint(network)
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
        fingerprint=fingerprint,
        norm_limits=runner.norm_limits,
        stop_tokens=template.end_of_turn_tokens() | set([ends] if isinstance(ends, int) else ends or []),
        budget=runner.budget,
    )


def _fingerprint(network: Any) -> str:
    """Hashing every weight of a large model would take longer than loading it."""
    config = {name: value for name, value in network.config.to_dict().items() if not name.startswith("_")}
    adapters = [
        (layer.active_adapters, layer.disable_adapters, getattr(layer, "scaling", None))
        for layer in network.modules()
        if hasattr(layer, "adapter_layer_names")
    ]
    digest = xxhash.xxh3_128(json.dumps([config, adapters], default=str).encode())
    for weight in network.parameters():
        values = weight.data
        for edge in (values[0], values[..., 0]) if values.ndim > 1 else (values,):
            digest.update(edge.flatten()[:_LONGEST_EDGE].float().cpu().numpy().tobytes())
    return digest.hexdigest()

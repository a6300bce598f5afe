"""What Mien needs to know about a transformers model, found by structure and never by its name."""

from typing import Any

from torch import Tensor, nn
from transformers import GenerationMixin

from mien.engine.identity import ModelIdentity
from mien.errors import MienError


def unwrap(network: Any) -> Any:
    """The transformers model inside a PEFT or torch.compile wrapper. An adapter's layers stay in it."""
    network = getattr(network, "_orig_mod", network)
    if hasattr(network, "get_base_model"):
        if network.active_peft_config.is_prompt_learning:
            raise MienError("Adapters that add virtual tokens are not supported. Use LoRA or merged weights.")
        network = network.get_base_model()
    if not isinstance(network, GenerationMixin):
        raise MienError(
            f"A transformers model that can generate is expected, not a {type(network).__name__}."
        )
    return network


def find_blocks(network: Any) -> nn.ModuleList:
    """The list of decoder blocks. It is sought from the text model, as a vision tower has one too."""
    count = network.config.get_text_config().num_hidden_layers
    for module in network.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise unsupported(network, f"it has no list of {count} decoder blocks")


def find_mlps(network: Any) -> list[nn.Module | None]:
    """In a usual block two parts hold matrices: the attention, and then the MLP."""
    by_block = (
        [part for part in block.children() if any(weight.ndim > 1 for weight in part.parameters())]
        for block in find_blocks(network)
    )
    return [parts[1] if len(parts) == 2 else None for parts in by_block]


def residual_of(output: Any) -> Tensor:
    """A block returns its residual stream bare, or first in a tuple."""
    hidden: Tensor = output if isinstance(output, Tensor) else output[0]
    return hidden


def with_residual(output: Any, hidden: Tensor) -> Any:
    return hidden if isinstance(output, Tensor) else (hidden, *output[1:])


def attention_windows(network: Any) -> list[int | None]:
    """Each layer's sliding window, or None where it sees the whole context."""
    # Mamba and its kin mix tokens outside attention, and not every config says so.
    if any(isinstance(module, nn.Conv1d) for module in find_blocks(network).modules()):
        raise unsupported(network, "it has recurrent or convolutional layers")
    config = network.config.get_text_config()
    window = getattr(config, "sliding_window", None)
    kinds = getattr(config, "layer_types", None)
    if kinds is None:
        return [window or None] * int(config.num_hidden_layers)
    if others := set(kinds) - {"full_attention", "sliding_attention"}:
        raise unsupported(network, f"it has {min(others)} layers")
    return [window if kind == "sliding_attention" else None for kind in kinds]


def context_length(network: Any) -> int:
    config = network.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length one request would switch the position encoding of its whole batch.
        return int(rope["original_max_position_embeddings"])
    if not hasattr(config, "max_position_embeddings"):
        raise unsupported(network, "its config gives no context length")
    return int(config.max_position_embeddings)


def identify(network: Any, name: str | None = None, revision: str | None = None) -> ModelIdentity:
    blocks = find_blocks(network)
    if any(weight.is_meta for weight in blocks.parameters()):
        raise unsupported(network, "some of its weights are offloaded or not loaded")
    matrices = [weight.detach().flatten() for weight in blocks.parameters() if weight.ndim > 1]
    return ModelIdentity(
        name=name or network.name_or_path or type(network).__name__,
        revision=revision,
        hidden_size=network.config.get_text_config().hidden_size,
        layer_count=len(blocks),
        weight_sample=tuple(value for matrix in matrices for value in matrix[[0, -1]].tolist()),
    )


def unsupported(network: Any, cause: str) -> MienError:
    return MienError(f"Mien cannot run {network.name_or_path or type(network).__name__}: {cause}.")

"""Find the blocks of vLLM's model, check that it is the model of the files, and hook the edits in."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor, nn
from transformers.utils.hub import cached_file

from mien.engine.identity import ModelIdentity, are_close
from mien.errors import MienError
from mien.vllm.board import Board
from mien.vllm.watching import Watch

# Their output is a pair whose sum is the residual stream. Others return pairs too, with another meaning.
_FAMILIES = "Llama", "Mistral", "Qwen2", "Qwen3", "Gemma2", "Gemma3"


def find_blocks(network: nn.Module) -> list[nn.Module]:
    names = {f"{family}DecoderLayer" for family in _FAMILIES}
    # The blocks of its transformers backend have the same names, and return the stream whole.
    own = (module for module in network.modules() if type(module).__module__.startswith("vllm."))
    if blocks := [module for module in own if type(module).__name__ in names]:
        return blocks
    raise MienError(
        f"Mien's plugin runs vLLM's own {', '.join(_FAMILIES)} and Phi3 blocks, not {type(network).__name__}."
    )


def check_model(made_for: Iterable[ModelIdentity], config: Any, layers: int, allow_finetuned: bool) -> None:
    """vLLM fuses and shards its weights, so they are sampled from the files."""
    model = config.model_config
    served = ModelIdentity(
        name=model.model,
        revision=None,
        hidden_size=model.get_hidden_size(),
        layer_count=layers,
        weight_sample=(),
    )
    corners = [] if allow_finetuned else _corners(model, config.load_config.download_dir)
    for identity in made_for:
        pairs = zip(identity.weight_sample[::2], identity.weight_sample[1::2], strict=True)
        is_same = all(any(are_close(pair, corner) for corner in corners) for pair in pairs)
        identity.check_same(served, "dial or atlas", allow_finetuned or is_same)


def hook_in(blocks: list[nn.Module], board: Board, watch: Watch | None, is_eager: bool) -> None:
    for layer in board.layers | ({watch.layer} if watch else set()):
        reader = watch if watch and watch.layer == layer else None
        blocks[layer].register_forward_hook(partial(_after_block, layer, board, reader, is_eager))


def _after_block(
    layer: int,
    board: Board,
    watch: Watch | None,
    is_eager: bool,
    _block: object,
    _args: object,
    output: tuple[Tensor, Tensor],
) -> tuple[Tensor, Tensor]:
    if is_eager and not watch and board.is_idle(layer):
        return output
    change, residual = output
    stream = change.float() + residual.float()
    edited = board.apply(layer, stream)
    if watch:
        watch.read(edited)
    # Adding the difference leaves a token with no edit exactly as it was.
    return change, (residual + (edited - stream)).to(residual.dtype)


def _corners(model: Any, cache: str | None) -> list[tuple[float, float]]:
    """The first and the last value of each matrix."""
    folder = Path(
        cached_file(model.model, "config.json", revision=model.revision, cache_dir=cache) or ""
    ).parent
    corners = []
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as tensors:
            for matrix in map(tensors.get_slice, tensors.keys()):
                if len(matrix.get_shape()) > 1:
                    corners.append((matrix[:1].flatten()[0].item(), matrix[-1:].flatten()[-1].item()))
    if not corners:
        raise MienError(f"{model.model} has no safetensors to check the files against. Set allow_finetuned.")
    return corners

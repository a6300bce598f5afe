"""One ordinary forward pass at load time, to learn what a config does not say."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mien.engine.anatomy import find_blocks, residual_of
from mien.engine.massive import find_norm_limit
from mien.engine.prepack import is_plain_linear
from mien.errors import MienError


@dataclass(frozen=True)
class Survey:
    logits: Tensor
    """The model's own answer, [tokens, vocabulary], for the engine to be checked against."""
    norm_limits: list[float]
    """For each layer, the norm above which a token's activation counts as massive."""
    siblings: list[list[str]]
    """Names of linear layers that read the same input, such as the query, key and value projections."""


def survey(network: Any, tokens: list[int]) -> Survey:
    norm_limits: list[float] = []
    inputs: dict[str, Tensor] = {}  # Holding the tensors keeps their ids distinct.

    def note_norm(_module: object, _args: object, output: Any) -> None:
        norm_limits.append(find_norm_limit(residual_of(output)))

    def note_input(name: str, _module: object, args: tuple[Tensor, ...]) -> None:
        inputs[name] = args[0]

    with ExitStack() as hooks, torch.inference_mode():
        for block in find_blocks(network):
            hooks.enter_context(block.register_forward_hook(note_norm))
        for name, module in network.named_modules():
            if is_plain_linear(module):
                hooks.enter_context(module.register_forward_pre_hook(partial(note_input, name)))
        logits = network(input_ids=torch.tensor([tokens], device=network.device), use_cache=False).logits[0]
    if not logits.isfinite().all():
        raise MienError(f"The model overflows in {network.dtype}. Load it with dtype bfloat16 or float32.")

    readers = defaultdict(list)
    for name, tensor in inputs.items():
        readers[name.rpartition(".")[0], id(tensor)].append(name)
    return Survey(logits.float(), norm_limits, [names for names in readers.values() if len(names) > 1])

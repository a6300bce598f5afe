"""Run only the top of a transformers model, from activations that the engine has already computed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from mien.engine import anatomy
from mien.engine.shadow import shadow_of

_WIDE = "mien_float32"


def _attend_widely(module: Any, query: Tensor, key: Tensor, value: Tensor, *mask: Any, **options: Any) -> Any:
    """A CPU's attention is several times faster in float32 than in bfloat16, most of all backwards."""
    with torch.autocast("cpu", enabled=False):
        output, _ = AttentionInterface()["sdpa"](
            module, query.float(), key.float(), value.float(), *mask, **options
        )
    return output.to(query.dtype), None


AttentionInterface.register(_WIDE, _attend_widely)
AttentionMaskInterface.register(_WIDE, AttentionMaskInterface()["sdpa"])


class _Done(Exception):
    pass


class UpperBlocks:
    """The blocks from `first` on. `network` is changed: its earlier blocks no longer compute anything."""

    def __init__(self, network: Any, first: int) -> None:
        self._network, self._given = network, torch.empty(0)
        self._output = self._given
        blocks = anatomy.find_blocks(network)
        wrap = _output_form(network)
        # The head is the model with no block at all, so any norm, scale or cap of its logits is its own.
        self._head = shadow_of(network)
        for block in (*blocks[:first], *anatomy.find_blocks(self._head)):
            block.forward = lambda *_, **__: wrap(self._given)
        config = network.config.get_text_config()
        if network.device.type == "cpu" and config._attn_implementation == "sdpa":
            config._attn_implementation = _WIDE
        blocks[-1].register_forward_hook(self._stop)

    def hidden(self, tokens: Tensor, below: Tensor) -> Tensor:
        """The last block's output [batch, length, d], given that of the block under the first."""
        self._given = below
        with suppress(_Done):
            self._network(input_ids=tokens, use_cache=False)
        return self._output

    def logits(self, hidden: Tensor) -> Tensor:
        """From the last block's output [positions, d] to [positions, vocabulary]."""
        self._given = hidden[:, None]
        blank = torch.zeros(len(hidden), 1, dtype=torch.long, device=hidden.device)
        logits: Tensor = self._head(input_ids=blank, use_cache=False).logits[:, 0]
        return logits

    def _stop(self, _module: object, _args: object, output: Any) -> None:
        self._output = anatomy.residual_of(output)
        raise _Done


def _output_form(network: Any) -> Callable[[Tensor], Any]:
    """A block returns its residual stream bare, or in a tuple."""
    outputs: list[Any] = []
    with (
        anatomy.find_blocks(network)[0].register_forward_hook(lambda *call: outputs.append(call[2])),
        torch.no_grad(),
    ):
        network(input_ids=torch.zeros(1, 1, dtype=torch.long, device=network.device), use_cache=False)
    return lambda hidden: anatomy.with_residual(outputs[0], hidden)

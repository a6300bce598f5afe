"""Linear layers with weights prepacked for oneDNN or FBGEMM. Mien's only calls to private torch operators."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 64  # Only a hint for the layout; it is as fast for one row as for a thousand.
_ROWS_IN_CACHE = 128
_MOST_PACKERS = 4  # Each holds a copy of its matrix.

# oneDNN and torch each keep a kernel for every shape, up to 1,024. One holds over half a megabyte, and takes
# under a millisecond to make again. They read these at the first product.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def can_prepack(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def has_bfloat16_instructions() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


def prepack(network: nn.Module, siblings: Sequence[Sequence[str]]) -> None:
    """Replace every plain linear layer. Each group of `siblings` reads one input, and runs as one product."""
    grouped = {name for group in siblings for name in group}
    alone = [[name] for name, module in network.named_modules() if is_plain_linear(module)]

    def replace(group: Sequence[str]) -> None:
        product = _Product([network.get_submodule(name) for name in group])
        for index, name in enumerate(group):
            network.set_submodule(name, _PackedLinear(product, index))

    # FBGEMM packs a matrix on one thread.
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_PACKERS)) as packers:
        list(packers.map(replace, [*siblings, *(group for group in alone if group[0] not in grouped)]))


def is_plain_linear(module: nn.Module) -> bool:
    return type(module) is nn.Linear and type(module.weight) is nn.Parameter


class _OneDnnMatrix:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed, self._bias = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS), bias

    def times(self, inputs: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise.default(
            inputs, self._packed, self._bias, "none", [], ""
        )
        return output

    def unpacked(self) -> Tensor:
        weight: Tensor = self._packed.to_dense()
        return weight


class _HalfSizeMatrix:
    """Stored in 16 bits, and multiplied in float32. A small batch spends its time reading the weights."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    @staticmethod
    def can_hold(weight: Tensor) -> bool:
        """True of weights that were published in 16 bits: it loses less than float32's rounding does."""
        if weight.dtype != torch.float32 or torch.backends.quantized.engine not in ("x86", "fbgemm"):
            return False
        losses = torch.stack([(rows - rows.half().float()).norm() for rows in weight.split(_ROWS_IN_CACHE)])
        return bool(losses.norm() <= torch.finfo(torch.float32).eps / 2 * weight.norm())

    def times(self, inputs: Tensor) -> Tensor:
        output: Tensor = torch.ops.quantized.linear_dynamic_fp16.default(inputs, self._packed)
        return output

    def unpacked(self) -> Tensor:
        weight: Tensor = torch.ops.quantized.linear_unpack_fp16(self._packed)[0]
        return weight


class _Product:
    """Several linear layers side by side. The first to be called computes for all."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        weights = [layer.get_parameter("weight").detach() for layer in layers]
        self.sizes = [len(weight) for weight in weights]
        self.biases = [layer._parameters["bias"] for layer in layers]
        weight, bias = torch.cat(weights), None
        if any(each is not None for each in self.biases):
            pairs = zip(weights, self.biases, strict=True)
            bias = torch.cat([w.new_zeros(len(w)) if b is None else b.detach() for w, b in pairs])
        self.matrix = (_HalfSizeMatrix if _HalfSizeMatrix.can_hold(weight) else _OneDnnMatrix)(weight, bias)
        self._input: Tensor | None = None
        self._unclaimed: dict[int, Tensor] = {}

    def output(self, index: int, inputs: Tensor) -> Tensor:
        if inputs is not self._input or index not in self._unclaimed:
            whole = self.matrix.times(inputs)
            if len(self.sizes) == 1:
                return whole
            self._input, self._unclaimed = inputs, dict(enumerate(whole.split_with_sizes(self.sizes, -1)))
        output = self._unclaimed.pop(index)
        if not self._unclaimed:
            self._input = None
        return output


class _PackedLinear(nn.Module):
    def __init__(self, product: _Product, index: int) -> None:
        super().__init__()
        self._product, self._index = product, index
        self.bias = product.biases[index]

    @cached_property
    def weight(self) -> Tensor:
        """Unpacked only for the few modules that look at a layer's weight."""
        weight: Tensor = self._product.matrix.unpacked().split(self._product.sizes)[self._index]
        return weight

    def forward(self, inputs: Tensor) -> Tensor:
        return self._product.output(self._index, inputs)

"""The attention kernel: on a GPU where there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from mien.engine.attention import TiledAttention
from mien.engine.fused import FusedAttention
from mien.engine.tiles import Piece
from mien.engine.transfers import Feed

pytest.importorskip("triton")

from triton import compile as compile_kernel
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from mien.engine import kernels

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CAN_RUN = DEVICE.type == "cuda" or "TRITON_INTERPRET" in os.environ
SMALLEST_SHARED_MEMORY = 99 * 1024


@pytest.mark.skipif(not CAN_RUN, reason="the next test runs it in the interpreter")
@pytest.mark.parametrize("sizes", [(1, 1, 1), (20, 1, 17)])
@pytest.mark.parametrize(
    ("group", "size", "value_size", "window", "extras"),
    [
        (4, 128, 128, None, False),
        (7, 24, 16, 5, True),
        (1, 16, 16, 70, True),
        (20, 96, 64, None, False),
        (1, 256, 256, 5, True),
    ],
)
def test_it_equals_torchs_attention(sizes, group, size, value_size, window, extras):
    dtypes = {torch.float32: 1e-4, torch.bfloat16: 2e-2, torch.float16: 2e-2}
    if DEVICE.type == "cpu":
        del dtypes[torch.bfloat16], dtypes[torch.float16]
    torch.manual_seed(0)
    feed, slots = Feed(DEVICE), np.random.default_rng(0).permutation(200)
    own = slots[:150], slots[150:151], np.concatenate([slots[:10], slots[180:]])
    pieces = [Piece(sum(sizes[:n]), sizes[n], own[n]) for n in range(3)]
    shapes = (sum(sizes), 2 * group, size), (200, 2, size), (200, 2, value_size)
    options = {"softcap": 3.0, "s_aux": torch.randn(2 * group, device=DEVICE)} if extras else {}
    for dtype, tolerance in dtypes.items():
        states = [torch.randn(shape, device=DEVICE).to(dtype) for shape in shapes]
        ours = FusedAttention(pieces, feed).attend(*states, window, options)
        theirs = TiledAttention(pieces, 4096, feed).attend(*(s.float() for s in states), window, options)
        torch.testing.assert_close(ours.float(), theirs, rtol=0, atol=tolerance)


@pytest.mark.skipif(CAN_RUN, reason="it has run already")
def test_the_same_in_the_interpreter():
    """Triton reads the setting when it is imported."""
    pytest.importorskip("triton", "3.7", reason="before 3.7, Triton's interpreter fails on NumPy 2.4")
    command = sys.executable, "-m", "pytest", f"{__file__}::test_it_equals_torchs_attention"
    ran = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert "10 passed" in ran.stdout, ran.stdout


def test_it_compiles_for_an_h100_within_any_gpus_shared_memory():
    sizes = {"group": 4, "size": 128, "value_size": 128, "width": 128, "lane_count": 64, "stride": 64}
    types = ["*bf16"] * 4 + ["*i32"] * 2 + ["*bf16", "fp32", "fp32", "i32"] + ["constexpr"] * len(sizes)
    source = ASTSource(
        kernels.attend_blocks, dict(zip(kernels.attend_blocks.arg_names, types, strict=True)), sizes
    )
    kernel = compile_kernel(source, GPUTarget("cuda", 90, 32), {"num_stages": 2})
    assert 0 < kernel.metadata.shared < SMALLEST_SHARED_MEMORY

"""Prepacked layers compute what `nn.Linear` does."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn

from mien.engine.prepack import _HalfSizeMatrix, can_prepack, prepack


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=str)
def dtype(request):
    if not can_prepack(torch.device("cpu"), request.param):
        pytest.skip("this CPU has no oneDNN kernels for the dtype")
    return request.param


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=["saved wide", "saved narrow"])
def layers(dtype, request):
    """Plain layers, and a prepacked copy in which `query` and `key` are siblings."""
    torch.manual_seed(0)
    plain = nn.ModuleDict(
        {"query": nn.Linear(24, 40), "key": nn.Linear(24, 7, bias=False), "out": nn.Linear(24, 9)}
    )
    packed = copy.deepcopy(plain.to(request.param).to(dtype))
    prepack(packed, [["query", "key"]])
    return plain, packed


@torch.inference_mode()
def assert_same_output(layers, name, inputs):
    plain, packed = layers
    assert not isinstance(packed[name], nn.Linear)
    tolerance = 1e-5 if inputs.dtype == torch.float32 else 2e-2
    torch.testing.assert_close(packed[name](inputs), plain[name](inputs), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("shape", [(1, 24), (1, 130, 24), (2, 3, 24), (0, 24)])
def test_prepacked_layers_equal_linear_layers(layers, dtype, shape):
    inputs = torch.randn(shape, dtype=dtype)
    for name in ("key", "query", "out"):
        assert_same_output(layers, name, inputs)


def test_a_strided_input_is_read_rightly(layers, dtype):
    assert_same_output(layers, "out", torch.randn(5, 48, dtype=dtype)[:, 24:])
    assert_same_output(layers, "out", torch.randn(24, 5, dtype=dtype).T)


def test_siblings_called_out_of_turn_get_no_stale_output(layers, dtype):
    first, second = torch.randn(2, 3, 24, dtype=dtype)
    for name, inputs in [
        ("query", first),
        ("key", second),
        ("key", second),
        ("key", first),
        ("query", first),
    ]:
        assert_same_output(layers, name, inputs)


def test_the_weight_can_still_be_read(layers):
    plain, packed = layers
    assert all(torch.equal(packed[name].weight, plain[name].weight) for name in plain)


@pytest.mark.parametrize(
    ("saved", "size", "is_halved"),
    [
        (torch.bfloat16, 0.02, True),
        (torch.float32, 0.02, False),
        (torch.bfloat16, 1e5, False),
        (torch.bfloat16, 1e-6, False),
    ],
)
def test_weights_take_half_the_room_only_where_that_loses_nothing(saved, size, is_halved):
    if not can_prepack(torch.device("cpu"), torch.float32):
        pytest.skip("needs an x86 CPU")
    network = nn.Sequential(nn.Linear(256, 256, bias=False))
    weight = (size * torch.randn(256, 256, generator=torch.Generator().manual_seed(0))).to(saved).float()
    network[0].weight.data = weight
    prepack(network, [])
    assert isinstance(network[0]._product.matrix, _HalfSizeMatrix) == is_halved
    torch.testing.assert_close(network(torch.eye(256)), weight.T, rtol=0, atol=2e-6 * size)


def test_memory_does_not_grow_with_the_number_of_batch_sizes():
    if not can_prepack(torch.device("cpu"), torch.float32):
        pytest.skip("needs oneDNN")
    program = """
import psutil, torch
from mien.engine.prepack import prepack
prepack(network := torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.Linear(128, 64)), [])
for sizes in range(1, 100), range(100, 500):
    for rows in sizes:
        network(torch.zeros(rows, 64))
    print(psutil.Process().memory_info().rss)
"""
    early, late = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert late - early < 60e6

"""Fused attention and recorded steps. Without CUDA, miniatures stand in for the kernel and the graph."""

from dataclasses import replace

import pytest
import torch
from reference import assert_same_results, bend
from tiny import FAMILIES, tiny_network
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from workloads import LONG_PERSONA, QUESTIONS, TAPS, assert_idle, greedy, mixed_requests

from mien.engine import graphs, runner
from mien.engine.fused import FusedAttention
from mien.engine.loading import load
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


class Tape(TorchDispatchMode):
    """A CUDA graph in miniature: it redoes tensor operations in the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **(kwargs or {}))
        assert all(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(output)), "It reads a value."
        self.calls.append((operation, args, kwargs or {}, output))
        return output

    def replay(self):
        for operation, args, kwargs, output in self.calls:
            for old, new in zip(tree_leaves(output), tree_leaves(operation(*args, **kwargs)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def on_tape(work, inputs, _beside):
    with Tape() as tape:
        return graphs.Recording(tape, inputs, work())


def attend_densely(self, queries, keys, values, _window, _options):
    """What the kernel makes of its blocks, in shapes that do not depend on their values."""
    rows, positions = torch.arange(len(queries)), torch.arange(256)
    first_row, _, first_position, start = self.blocks[(rows[:, None] >= self.blocks[:, 0]).sum(dim=1) - 1].T
    own = (first_position + rows - first_row)[:, None]
    slots = self.slots[start[:, None] + positions.minimum(own)]
    return torch.nn.functional.scaled_dot_product_attention(
        queries[:, :, None],
        *(table[slots].transpose(1, 2) for table in (keys, values)),
        (positions <= own)[:, None, None],
        enable_gqa=True,
    )[:, :, 0]


@pytest.fixture
def recorded(model, network, tokenizer, device, monkeypatch):
    """A second engine, and what it has recorded."""
    record, recordings = graphs.record if device == "cuda" else on_tape, []
    if device != "cuda":
        monkeypatch.setattr(runner, "check_fusable", lambda _: None)
        monkeypatch.setattr(FusedAttention, "attend", attend_densely)
        monkeypatch.setattr(graphs, "watch", lambda work: (work(), True))
    monkeypatch.setattr(graphs, "record", lambda *args: recordings.append(record(*args)) or recordings[-1])
    engine = load(network, tokenizer, cuda_graphs=True)
    engine.scheduler.budget = replace(engine.budget, draws_ahead=True)
    return engine, recordings


def test_graphs_are_refused_without_cuda(tiny_folder):
    with pytest.raises(MienError, match="one CUDA device"):
        load(tiny_folder, device="cpu", cuda_graphs=True)


@needs_cuda
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_same_results_with_graphs(family, tokenizer):
    requests = [replace(request, sampling=greedy(12)) for request in mixed_requests()]
    engines = [load(tiny_network(family).cuda(), tokenizer, cuda_graphs=on) for on in (True, False)]
    assert_same_results(*(engine.generate_batch(requests) for engine in engines))


def test_a_few_recordings_serve_a_changing_batch_and_change_no_result(model, recorded):
    engine, recordings = recorded
    changes = bend([1, 3], Span.WRITING).changes
    for scale in 1.0, -2.0:  # The same forms with other numbers
        requests = [
            Request(
                QUESTIONS[n % 4],
                LONG_PERSONA[: 9 + 20 * n],
                edits=[replace(bend(), changes=tuple(replace(c, amount=scale * n) for c in changes))]
                * (n % 3),
                taps=TAPS[: n % 4],
                sampling=greedy(4 + 2 * n),
            )
            for n in range(10)
        ]
        assert_same_results(engine.generate_batch(requests), model.generate_batch(requests))
    assert 2 <= len(recordings) <= 6
    assert_idle(engine)


def test_recordings_are_dropped_when_the_pool_moves(model, recorded, monkeypatch):
    monkeypatch.setattr("mien.engine.keyvalues._FIRST_SIZE", 1)
    monkeypatch.setattr("mien.engine.keyvalues._FIRST_BYTES_ON_CPU", 1)
    monkeypatch.setattr("mien.engine.job._SLOTS_IN_A_RUN", 1)
    engine, recordings = recorded
    requests = [Request("Why?", sampling=greedy(40), logit_bias=dict.fromkeys(model.stop_tokens, -99))]
    assert_same_results(engine.generate_batch(requests), model.generate_batch(requests))
    assert len(recordings) > 1


def test_a_step_that_waits_for_the_gpu_is_not_recorded(model, recorded, device):
    if device != "cuda":
        pytest.skip("needs CUDA")
    engine, recordings = recorded
    tap = Tap([2], Span.REPLY, transform=lambda hidden: hidden.cpu().abs().to(hidden.device))
    requests = [Request("Why?", taps=[tap], sampling=greedy(10))]
    assert_same_results(engine.generate_batch(requests), model.generate_batch(requests))
    assert not recordings

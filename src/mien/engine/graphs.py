"""Record each form of decode step as a CUDA graph, and replay it with a new step's inputs."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

_MOST_FORMS = 24


@dataclass(frozen=True)
class Recording[T]:
    graph: Any
    inputs: Sequence[Tensor]
    outputs: T


def watch[T](work: Callable[[], T]) -> tuple[T, bool]:
    """Also whether the work never waited for the GPU, as it must not if it is to be recorded."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            outputs = work()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return outputs, not any("synchronizing CUDA operation" in str(each.message) for each in caught or ())


def record[T](work: Callable[[], T], inputs: Sequence[Tensor], beside: Recording[T] | None) -> Recording[T]:
    """It shares the working memory of `beside`. Unlike `torch.cuda.graph`, it does not wait for the GPU."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device_of(inputs[0]), torch.cuda.stream(_side_stream(inputs[0].device)):
        torch.cuda.current_blas_handle()  # A thread's first one cannot be made while recording.
        graph.capture_begin(beside.graph.pool() if beside else None, capture_error_mode="thread_local")
        try:
            return Recording(graph, inputs, work())
        finally:
            graph.capture_end()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Replayer[T]:
    """A form is watched the first time and recorded the second. What `run` returns lasts until the next."""

    def __init__(self) -> None:
        self._memory: Hashable = None
        self._forms: dict[Hashable, Recording[T] | bool] = {}  # Least recently used first

    def run(self, memory: Hashable, form: Hashable, inputs: Sequence[Tensor], work: Callable[[], T]) -> T:
        """`memory` changes when the tensors that `work` writes to move. `form` holds all that decides which
        operations it does, apart from the shapes of `inputs`."""
        if memory != self._memory:
            self._memory, self._forms = memory, {}
        form = form, tuple(each.shape for each in inputs)
        known = self._forms.pop(form, None)
        if known is None:
            if len(self._forms) == _MOST_FORMS:
                del self._forms[next(iter(self._forms))]
            outputs, self._forms[form] = watch(work)
            return outputs
        if known is True:
            beside = next((each for each in self._forms.values() if isinstance(each, Recording)), None)
            known = record(work, inputs, beside)
        self._forms[form] = known
        if known is False:
            return work()
        for place, new in zip(known.inputs, inputs, strict=True):
            place.copy_(new)
        known.graph.replay()
        return known.outputs

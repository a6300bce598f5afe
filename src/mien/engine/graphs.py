"""Record a decode step that keeps its form as a CUDA graph, and replay it with each new step's inputs."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

# Recording costs a few steps, so it is not spent on a batch whose members keep changing.
_REPEATS_TO_RECORD = 4


def record(work: Callable[[], T], inputs: Sequence[Tensor]) -> Callable[[], T]:
    """A function that does `work` again on whatever `inputs` then hold, into the same output tensors."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(inputs[0].device), torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = work()

    def replay() -> T:
        graph.replay()
        return outputs

    return replay


class Replayer(Generic[T]):
    """It keeps one graph. What `run` returns is valid until the next call."""

    def __init__(self) -> None:
        self._latest: Hashable = None
        self._repeats = 0
        self._recorded: tuple[Hashable, Sequence[Tensor], Callable[[], T]] | None = None

    def run(self, form: Hashable, inputs: Sequence[Tensor], work: Callable[[], T]) -> T:
        """`form` holds all that decides which operations `work` does, apart from the shapes of `inputs`."""
        form = form, tuple(each.shape for each in inputs)
        self._latest, self._repeats = form, self._repeats + 1 if form == self._latest else 1
        if self._recorded is None or self._recorded[0] != form:
            if self._repeats < _REPEATS_TO_RECORD:
                return work()
            self._recorded = None  # Its memory is freed first.
            self._recorded = form, inputs, record(work, inputs)
        _, held, replay = self._recorded
        for place, new in zip(held, inputs, strict=True):
            place.copy_(new)
        return replay()

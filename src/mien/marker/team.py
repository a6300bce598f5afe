"""The processes that `accelerate launch` starts, which share one training. Without it the team is of one."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from accelerate import PartialState
from torch import Tensor, distributed

from mien.engine.model import Model
from mien.errors import MienError


def join(model: Model) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        if model.hardware.ray or model.hardware.device_map:
            raise MienError("Under accelerate each process has one device. Leave out --ray and --device-map.")
        PartialState(cpu=model.device.type == "cpu")
        atexit.register(distributed.destroy_process_group)


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def shared_out[T, R](work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
    """Each process works on some of the items, and all get every result."""
    parts = _gathered(work(items[rank() :: size()]))
    return [parts[number % size()][number // size()] for number in range(len(items))]


def by_the_first[R](work: Callable[[], R]) -> R:
    """Only the first process touches the files, so the others need no shared disk."""
    result: R = _gathered(None if rank() else work())[0]
    return result


def average(tensors: Iterable[Tensor]) -> None:
    """In place."""
    for tensor in tensors if size() > 1 else ():
        distributed.all_reduce(tensor.div_(size()))


def _gathered(own: object) -> list[Any]:
    everyones = [own] * size()
    if size() > 1:
        distributed.all_gather_object(everyones, own)
    return everyones

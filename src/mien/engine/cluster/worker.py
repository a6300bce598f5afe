"""One device's engine, as a Ray actor. It keeps nothing that it cannot load again after a restart."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch

from mien.engine.facts import Facts
from mien.engine.hardware import choose_device, choose_dtype
from mien.engine.job import Task
from mien.engine.model import Model
from mien.engine.options import DType
from mien.engine.request import Request, Result
from mien.errors import MienError
from mien.storage.version import code_version


@dataclass(frozen=True)
class Order:
    """Which model to run."""

    number: int
    parcel: Any
    """A reference to its `Parcel`, which is fetched only to load it."""
    dtype: torch.dtype


class Worker:
    def __init__(self, device: str, drivers_version: str) -> None:
        self._device, self._drivers_version = device, drivers_version
        self._loaded: dict[int, tuple[Model, tempfile.TemporaryDirectory[str]]] = {}

    def dtype(self, name: DType) -> torch.dtype:
        return choose_dtype(name, choose_device(self._device))

    def facts(self, order: Order, in_use: Collection[int]) -> Facts:
        return self._model(order, in_use).facts

    def run(
        self, order: Order, in_use: Collection[int], task: Task, requests: Sequence[Request]
    ) -> Iterator[tuple[int, Result]]:
        yield from self._model(order, in_use).as_completed(task, requests)

    def _model(self, order: Order, in_use: Collection[int]) -> Model:
        if code_version() != self._drivers_version:
            raise MienError("A Ray worker has another version of Mien. Install this one on every node.")
        self._loaded = {number: pair for number, pair in self._loaded.items() if number in in_use}
        if order.number not in self._loaded:
            folder = tempfile.TemporaryDirectory(prefix="mien-")
            source = ray.get(order.parcel).unpack(Path(folder.name))
            self._loaded[order.number] = source.open(choose_device(self._device), order.dtype), folder
        return self._loaded[order.number][0]

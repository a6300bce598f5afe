"""The two sides of a fit: the same questions, run under the persona and under the neutral prompt."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from mien import progress
from mien.dial.options import FitOptions
from mien.engine.model import Model
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap

T = TypeVar("T")

POOLED_SPANS = {"mean": Span.PROMPT, "last": Span.CUE, "instruction": Span.SYSTEM}

# For each model, the latest neutral reading of each kind. It serves the next persona too.
_neutral_sides: WeakKeyDictionary[Model, dict[str, tuple[Hashable, Any]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Contrast:
    model: Model
    persona: str
    questions: tuple[str, ...]
    options: FitOptions

    def pooled_prompts(self, tap: Tap) -> tuple[Tensor, Tensor]:
        """The persona side and the neutral side, each [questions, layers, d], all layers from one pass."""
        neutral = self.on_neutral_side(
            "prompts", tap, lambda: self._read("neutral", self.options.neutral, tap)
        )
        return self._read("persona", self.persona, tap), neutral

    def on_neutral_side(self, kind: str, settings: Hashable, compute: Callable[[], T]) -> T:
        kept = _neutral_sides.setdefault(self.model, {})
        key = self.options.neutral, self.questions, settings
        if kind not in kept or kept[kind][0] != key:
            kept.pop(kind, None)
            kept[kind] = key, compute()
        value: T = kept[kind][1]
        return value

    def some_questions(self, count: int) -> list[str]:
        return evenly_spaced(self.questions, count)

    def spread_layers(self, start: float, end: float, count: int) -> list[int]:
        """Up to `count` layers between two shares of the model's depth, or the one the user asked for."""
        if self.options.layer is not None:
            return [self.options.layer]
        depth = self.model.identity.layer_count
        shares = torch.linspace(start, end, count).tolist()
        return sorted({min(depth - 1, round(share * depth)) for share in shares})

    def _read(self, side: str, system: str, tap: Tap) -> Tensor:
        pooled = torch.empty(len(self.questions), len(tap.layers), self.model.identity.hidden_size)
        requests = (Request(question, system, taps=[tap]) for question in self.questions)
        with progress.stage(f"Reading the {side} side", len(self.questions)):
            for index, result in self.model.as_completed("read", requests):
                pooled[index] = result.readings[0]
        return pooled


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """A sample that a sorted file does not bias."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]

"""The two sides of a fit: the same questions, run under the persona and under the neutral prompt."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from mien import progress
from mien.dial.options import FitOptions
from mien.engine.model import Model
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.inputs.sampling import evenly_spaced

POOLED_SPANS = {"mean": Span.PROMPT, "last": Span.CUE, "instruction": Span.SYSTEM}

_SHORT_PROMPT_TOKENS, _MOST_CAUTION = 16, 8.0
_MOST_REMEMBERED_VALUES = 2**24  # Larger sides would add too much to the peak memory of calibration.

# For each model, the latest result of each kind. A neutral side serves the next persona, and both
# sides serve the next method.
_remembered: WeakKeyDictionary[Model, dict[str, tuple[Hashable, Any]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Contrast:
    model: Model
    persona: str
    questions: tuple[str, ...]
    options: FitOptions

    @property
    def prompt_layers(self) -> list[int]:
        """Only the first half of the model: by the second, the persona has reached every token."""
        return self._spread_layers(0, 0.5, 9)

    @property
    def reply_layers(self) -> list[int]:
        """Earlier layers amplify little, and later ones repeat the persona's favourite words."""
        return self._spread_layers(10 / 32, 25 / 32, 6)

    @property
    def lone_layers(self) -> list[int]:
        """The candidates of a method that edits one layer."""
        return self._spread_layers(0, 0.875, 8)

    @property
    def caution(self) -> float:
        """1 for a short neutral prompt, and more for one with rules and facts that must survive the edit."""
        length = len(self.model.template.encode(self.options.neutral))
        return min(max(1.0, length / _SHORT_PROMPT_TOKENS), _MOST_CAUTION)

    def pooling_tap(self, layers: Sequence[int]) -> Tap:
        return Tap(layers, POOLED_SPANS[self.options.pooling])

    def pooled_prompts(self, tap: Tap) -> tuple[Tensor, Tensor]:
        """The persona side and the neutral side, each [questions, layers, d], all layers from one pass."""
        if len(self.questions) * len(tap.layers) * self.model.identity.hidden_size > _MOST_REMEMBERED_VALUES:
            return self.read(self.persona, tap), self.read(self.options.neutral, tap)
        neutral, persona = (
            self.remember(f"{side} prompts", (system, tap), partial(self.read, system, tap))
            for side, system in (("neutral", self.options.neutral), ("persona", self.persona))
        )
        return persona, neutral

    def remember[T](self, kind: str, settings: Hashable, compute: Callable[[], T]) -> T:
        """Call `compute`, unless the last call of this kind had the same questions and settings."""
        kept = _remembered.setdefault(self.model, {})
        key = self.options.neutral, self.questions, settings
        if kind not in kept or kept[kind][0] != key:
            kept.pop(kind, None)
            kept[kind] = key, compute()
        value: T = kept[kind][1]
        return value

    def some_questions(self, count: int) -> list[str]:
        return evenly_spaced(self.questions, count)

    def _spread_layers(self, start: float, end: float, count: int) -> list[int]:
        """Up to `count` layers between two shares of the model's depth, or the one the user asked for."""
        if self.options.layer is not None:
            return [self.options.layer]
        depth = self.model.identity.layer_count
        shares = torch.linspace(start, end, count).tolist()
        return sorted({min(depth - 1, round(share * depth)) for share in shares})

    def read(self, system: str, tap: Tap) -> Tensor:
        side = "persona" if system == self.persona else "neutral"
        pooled = torch.empty(len(self.questions), len(tap.layers), self.model.identity.hidden_size)
        requests = (Request(question, system, taps=[tap]) for question in self.questions)
        with progress.stage(f"Reading the {side} side", len(self.questions)):
            for index, result in self.model.as_completed("read", requests):
                pooled[index] = result.readings[0]
        return pooled

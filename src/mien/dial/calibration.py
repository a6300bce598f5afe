"""Generate under a candidate edit on the calibration questions, and judge the replies with no judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mien.dial.contrast import Contrast
from mien.dial.curve import Cell, find_fault
from mien.dial.parts import Part
from mien.dial.record import Point, Scale, Trial
from mien.engine.edits import Change, Edit
from mien.engine.options import Sampling
from mien.engine.request import Request
from mien.scoring.likelihood import PASSES, SCORED_TOKENS, LikelihoodScorer

REQUESTS_FOR_EACH_QUESTION = 1 + PASSES

_AMPLIFIED_TOKENS = 64  # An amplified reply needs room to start looping.


@dataclass(frozen=True)
class Calibrated:
    """What a method found."""

    parts: list[Part]
    curve: list[Point]
    trials: list[Trial]


class Calibrator:
    def __init__(self, contrast: Contrast, questions: Sequence[str]) -> None:
        self._contrast, self._questions = contrast, questions
        self._score = LikelihoodScorer(contrast.model, contrast.persona, contrast.options.neutral)
        self._cells: dict[tuple[str, tuple[Change, ...], int], Cell] = {}
        self.neutral = self._cell(contrast.options.neutral, (), SCORED_TOKENS)
        self.unedited = self._cell(contrast.persona, (), _AMPLIFIED_TOKENS)
        self.scale = Scale(
            neutral_presence=self.neutral.scores.presence.mean(),
            persona_presence=self.unedited.scores.presence.mean(),
            persona_fidelity=self.unedited.scores.fidelity.mean(),
        )

    def measure(self, changes: tuple[Change, ...], strength: float) -> Point:
        """The point that `changes` would put on the curve at `strength`."""
        return self._measure(changes, strength, self.unedited)[0]

    def amplifies(self, changes: tuple[Change, ...]) -> bool:
        return self._cell(self._contrast.persona, changes, _AMPLIFIED_TOKENS).exceeds(self.unedited)

    def trace(self, settings: Iterable[tuple[float, tuple[Change, ...]]]) -> list[Point]:
        """Measure strengths in order away from 1, as far as the first that is not safe."""
        points, inner = [], self.unedited
        for strength, changes in settings:
            point, inner = self._measure(changes, strength, inner)
            points.append(point)
            if point.fault:
                break
        return points

    def _measure(self, changes: tuple[Change, ...], strength: float, inner: Cell) -> tuple[Point, Cell]:
        length = _AMPLIFIED_TOKENS if strength > 1 else SCORED_TOKENS
        cell = self._cell(self._contrast.persona, changes, length)
        # With the persona gone, replies must be as good as the neutral prompt's.
        reference = self.neutral if strength <= 0 else self.unedited
        fault = find_fault(cell, reference, length, strength > 1, inner)
        return cell.point(strength, self.scale, fault), cell

    def _cell(self, system: str, changes: tuple[Change, ...], length: int) -> Cell:
        if (system, changes, length) not in self._cells:
            sampling = Sampling(max_tokens=length, seed=self._contrast.options.seed)
            replies = self._contrast.model.generate_batch(
                Request(question, system, edits=[Edit(changes)], sampling=sampling)
                for question in self._questions
            )
            self._cells[system, changes, length] = Cell(replies, self._score(self._questions, replies))
        return self._cells[system, changes, length]

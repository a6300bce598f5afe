"""Generate under a candidate edit on the calibration questions, and judge the replies with no judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mien.dial.contrast import Contrast
from mien.dial.curve import ScoredReplies, find_fault
from mien.dial.parts import Part
from mien.dial.record import Point, Scale, Trial
from mien.dial.samples import Samples
from mien.dial.shortlist import Distance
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
    def __init__(self, contrast: Contrast, samples: Samples, questions: Sequence[str]) -> None:
        self._contrast, self._questions = contrast, questions
        self.distance = Distance(contrast, samples)
        self._score = LikelihoodScorer(contrast.model, contrast.persona, contrast.options.neutral)
        self._tried: set[tuple[Change, ...]] = set()
        # Another method for the same persona finds the unedited cells, and any edit that it has in common.
        self._cells: dict[tuple[str, tuple[Change, ...], int], ScoredReplies] = contrast.remember(
            "cells", (contrast.persona, tuple(questions), contrast.options.seed), dict
        )
        self.neutral = self._cell((), SCORED_TOKENS, contrast.options.neutral)
        self.unedited = self._cell((), _AMPLIFIED_TOKENS)
        self.scale = Scale(
            neutral_presence=self.neutral.scores.presence.mean(),
            persona_presence=self.unedited.scores.presence.mean(),
            persona_fidelity=self.unedited.scores.fidelity.mean(),
        )

    def measure(self, changes: tuple[Change, ...], strength: float) -> Point:
        """The point that `changes` would put on the curve at `strength`."""
        return self._measure(changes, strength, self.unedited)[0]

    @property
    def settings_tried(self) -> int:
        return len(self._tried - {()})

    def amplifies(self, changes: tuple[Change, ...], beyond: tuple[Change, ...] = ()) -> bool:
        return self._cell(changes, _AMPLIFIED_TOKENS).exceeds(self._cell(beyond, _AMPLIFIED_TOKENS))

    def trace(self, settings: Iterable[tuple[float, tuple[Change, ...]]]) -> list[Point]:
        """Measure strengths in order away from 1, as far as the first that is not safe."""
        points, inner = [], self.unedited
        for strength, changes in settings:
            point, inner = self._measure(changes, strength, inner)
            points.append(point)
            if point.fault:
                break
        return points

    def _measure(
        self, changes: tuple[Change, ...], strength: float, inner: ScoredReplies
    ) -> tuple[Point, ScoredReplies]:
        length = _AMPLIFIED_TOKENS if strength > 1 else SCORED_TOKENS
        cell = self._cell(changes, length)
        # With the persona gone, replies must be as good as the neutral prompt's.
        reference = self.neutral if strength <= 0 else self.unedited
        fault = find_fault(cell, reference, length, strength > 1, inner)
        return cell.point(strength, self.scale, fault), cell

    def _cell(self, changes: tuple[Change, ...], length: int, system: str | None = None) -> ScoredReplies:
        system = self._contrast.persona if system is None else system
        self._tried.add(changes)
        if (system, changes, length) not in self._cells:
            sampling = Sampling(max_tokens=length, seed=self._contrast.options.seed)
            replies = self._contrast.model.generate_batch(
                Request(question, system, edits=[Edit(changes)], sampling=sampling)
                for question in self._questions
            )
            self._cells[system, changes, length] = ScoredReplies(
                replies, self._score(self._questions, replies)
            )
        return self._cells[system, changes, length]

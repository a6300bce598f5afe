"""The same prompts at several strengths, generated as one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mien import progress
from mien.dial.curve import ScoredReplies
from mien.dial.dial import Dial
from mien.dial.record import Point
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.request import Request, Result
from mien.errors import MienError
from mien.scoring.likelihood import PASSES, LikelihoodScorer
from mien.settings import from_keywords

_USUAL_STRENGTHS = (-1, 0, 0.5, 1, 1.5, 2)


@dataclass(frozen=True)
class Sweep:
    model: Model
    dial: Dial
    prompts: list[str]
    replies: dict[float, list[Result]]
    """For each strength, one reply to each prompt."""

    @cached_property
    def summary(self) -> list[Point]:
        """Presence and fidelity at each strength, on calibration's scale. Scored when first asked for."""
        record = self.dial.record
        score = LikelihoodScorer(self.model, record.persona, record.options.neutral)
        with progress.stage("Scoring", PASSES * len(self.prompts) * len(self.replies)):
            return [
                ScoredReplies(replies, score(self.prompts, replies)).point(strength, record.scale)
                for strength, replies in self.replies.items()
            ]


def sweep_dial(
    model: Model,
    dial: Dial,
    prompts: Sequence[str],
    strengths: Sequence[float] | None = None,
    *,
    system: str | None = None,
    **sampling: Any,
) -> Sweep:
    """Answer each prompt at each strength; by default, at round strengths across the safe range."""
    low, high = dial.safe_range
    if strengths is None:
        strengths = sorted({low, high, *(s for s in _USUAL_STRENGTHS if low <= s <= high)})
    prompts = [prompts] if isinstance(prompts, str) else list(prompts)
    edits = {float(strength): dial.at(strength) for strength in strengths}
    if not prompts or not edits:
        raise MienError("A sweep needs at least one prompt and one strength.")
    settings = from_keywords(Sampling, sampling)
    results = model.generate_batch(
        Request(prompt, system, edits=[edit], sampling=settings)
        for prompt in prompts
        for edit in edits.values()
    )
    return Sweep(model, dial, prompts, {s: results[index :: len(edits)] for index, s in enumerate(edits)})

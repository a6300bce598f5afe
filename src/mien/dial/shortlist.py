"""A quick guide to what an edit does, with no generating: score fixed replies under it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mien.dial.contrast import Contrast
from mien.dial.samples import Samples
from mien.engine.edits import Change, Edit
from mien.engine.request import Request
from mien.scoring.likelihood import opening

_QUESTIONS = 8
_TOKENS = 10
_LEAST_GAP = 1e-6


@dataclass(frozen=True)
class Estimate:
    """Both are 1 with no edit, and 0 under the neutral prompt."""

    presence: float
    """How far the model still prefers the persona's replies to the neutral ones."""
    distance: float
    """How far its log-probabilities are from the neutral prompt's, either way. Damage counts too."""


class Estimator:
    def __init__(self, contrast: Contrast, samples: Samples) -> None:
        # The replies that show the persona best have the most to lose.
        clearest = np.argsort(samples.persona.evidence)[-_QUESTIONS:]
        self._contrast = contrast
        self._cases = [
            (samples.questions[index], opening(side.replies[index], _TOKENS), sign)
            for side, sign in ((samples.persona, 1), (samples.neutral, -1))
            for index in clearest
        ]
        self._signs = np.array([sign for _, tokens, sign in self._cases for _ in tokens])
        self._neutral = self._log_probs(contrast.options.neutral, ())
        self._unedited = self._log_probs(contrast.persona, ()) - self._neutral

    def __call__(self, changes: Sequence[Change]) -> Estimate:
        gaps = self._log_probs(self._contrast.persona, changes) - self._neutral
        return Estimate(
            presence=float(gaps @ self._signs / max(self._unedited @ self._signs, _LEAST_GAP)),
            distance=float(np.abs(gaps).sum() / max(np.abs(self._unedited).sum(), _LEAST_GAP)),
        )

    def _log_probs(self, system: str, changes: Sequence[Change]) -> NDArray[np.float64]:
        edits = [Edit(tuple(changes))]
        requests = (Request(question, system, tokens, edits) for question, tokens, _ in self._cases)
        return np.concatenate([result.log_probs for result in self._contrast.model.score(requests)])

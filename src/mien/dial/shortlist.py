"""A quick guide to how well an edit removes a persona, with no generating: score fixed replies under it."""

from collections.abc import Sequence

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


class Distance:
    """How far an edited persona's log-probabilities are from the neutral prompt's: 1 unedited, 0 the same.

    Both sides' replies are scored, so damage to the rest of the prompt counts as much as persona left over.
    """

    def __init__(self, contrast: Contrast, samples: Samples) -> None:
        # The replies that show the persona best have the most to lose.
        clearest = np.argsort(samples.persona.evidence)[-_QUESTIONS:]
        self._contrast = contrast
        self._cases = [
            (samples.questions[index], opening(side.replies[index], _TOKENS))
            for side in (samples.persona, samples.neutral)
            for index in clearest
        ]
        self._neutral = self._log_probs(contrast.options.neutral, ())
        self._unedited = max(self._gap(()), _LEAST_GAP)

    def __call__(self, changes: Sequence[Change]) -> float:
        return self._gap(changes) / self._unedited

    def _gap(self, changes: Sequence[Change]) -> float:
        return float(np.abs(self._log_probs(self._contrast.persona, changes) - self._neutral).sum())

    def _log_probs(self, system: str, changes: Sequence[Change]) -> NDArray[np.float64]:
        edits = [Edit(tuple(changes))]
        requests = (Request(question, system, tokens, edits) for question, tokens in self._cases)
        return np.concatenate([result.log_probs for result in self._contrast.model.score(requests)])

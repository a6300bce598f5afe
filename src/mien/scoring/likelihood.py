"""Presence and fidelity with no judge: the unedited model scores each reply under different prompts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mien import progress
from mien.engine.model import Model
from mien.engine.request import Request, Result

SCORED_TOKENS = 32
"""Only a reply's opening is scored. Later tokens follow from the reply itself under any prompt."""
PASSES = 3

_UNRELATED_QUESTION = "Suggest a name for a houseplant."


@dataclass(frozen=True)
class Likelihoods:
    """One value for each reply, in nats a token."""

    presence: NDArray[np.float64]
    """How much likelier the reply is under the persona than under the neutral prompt."""
    fidelity: NDArray[np.float64]
    """How much likelier it is after its own question than after an unrelated one."""


class LikelihoodScorer:
    def __init__(self, model: Model, persona: str, neutral: str) -> None:
        self._model, self._persona, self._neutral = model, persona, neutral
        # Nearby strengths often give the same opening.
        self._known: dict[tuple[str, tuple[int, ...]], tuple[float, float]] = {}

    def __call__(self, questions: Sequence[str], replies: Sequence[Result]) -> Likelihoods:
        pairs = [(question, opening(reply)) for question, reply in zip(questions, replies, strict=True)]
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self._known]
        progress.advance(PASSES * (len(pairs) - len(new)))
        results = self._model.score(
            Request(prompt, system, tokens)
            for question, tokens in new
            for prompt, system in (
                (question, self._persona),
                (question, self._neutral),
                (_UNRELATED_QUESTION, self._persona),
            )
        )
        means = np.array([np.mean(result.log_probs) for result in results]).reshape(-1, PASSES)
        for pair, (own, neutral, unrelated) in zip(new, means, strict=True):
            self._known[pair] = own - neutral, own - unrelated
        return Likelihoods(*np.array([self._known[pair] for pair in pairs]).T)


def opening(reply: Result, length: int = SCORED_TOKENS) -> tuple[int, ...]:
    """A reply's first tokens. Ending the turn counts as one, since brevity can be a trait too."""
    return (reply.tokens if reply.stop_token is None else (*reply.tokens, reply.stop_token))[:length]

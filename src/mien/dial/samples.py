"""Unedited replies from both sides, each also read under the other side's prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mien import progress
from mien.dial.contrast import Contrast
from mien.engine.options import Sampling
from mien.engine.request import Request, Result
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.scoring.likelihood import SCORED_TOKENS, opening

_QUESTIONS = 40
_REPLIES_KEPT_BY_TOKEN = 16
_CLEAR_EVIDENCE = 5.0  # Nats: odds of about 150 to 1 that the persona wrote the reply.


@dataclass(frozen=True)
class Side:
    """Replies that were written under one of the two prompts."""

    replies: list[Result]
    under_own: Tensor
    """Each reply's mean activation under the prompt that wrote it, [replies, layers, d]."""
    under_other: Tensor
    tokens: Tensor
    """Some replies' activations token by token, [tokens, layers, d]."""
    pairs: Tensor
    """For the persona's side, every token under its own prompt and its shift from the other, [2, tokens,
    layers, d]. In bfloat16, to spare memory."""
    evidence: list[float]
    """How much likelier each reply is under its own prompt than under the other, in nats."""


@dataclass(frozen=True, eq=False)
class Samples:
    questions: list[str]
    layers: list[int]
    persona: Side
    neutral: Side

    @property
    def followed_share(self) -> float:
        return float(np.mean(np.array(self.persona.evidence) > _CLEAR_EVIDENCE))

    @property
    def shifts(self) -> Tensor:
        """How the persona prompt moves each reply's mean activation, [replies of both sides, layers, d]."""
        persona, neutral = self.persona, self.neutral
        return torch.cat([persona.under_own - persona.under_other, neutral.under_other - neutral.under_own])


def sample_replies(contrast: Contrast) -> Samples:
    layers, questions = contrast.reply_layers, contrast.some_questions(_QUESTIONS)
    persona, neutral = contrast.persona, contrast.options.neutral

    def listen() -> Samples:
        with progress.stage("Listening to the persona", 4 * len(questions)):
            pairs = (persona, neutral), (neutral, persona)
            return Samples(questions, layers, *(_side(contrast, questions, layers, *pair) for pair in pairs))

    return contrast.remember("samples", (persona, tuple(layers), contrast.options.seed), listen)


def _side(contrast: Contrast, questions: list[str], layers: list[int], own: str, other: str) -> Side:
    mean, by_token = Tap(layers, Span.WRITING), Tap(layers, Span.WRITING, mean=False)
    sampling = Sampling(max_tokens=SCORED_TOKENS, seed=contrast.options.seed)

    is_neutral = own == contrast.options.neutral

    def write() -> list[Result]:
        return contrast.model.generate_batch(
            Request(
                question,
                own,
                taps=[mean] if is_neutral and index >= _REPLIES_KEPT_BY_TOKEN else [mean, by_token],
                sampling=sampling,
            )
            for index, question in enumerate(questions)
        )

    replies = contrast.remember("neutral replies", (mean, sampling), write) if is_neutral else write()
    reread = contrast.model.score(
        Request(question, other, opening(reply), taps=[mean] if is_neutral else [mean, by_token])
        for question, reply in zip(questions, replies, strict=True)
    )
    return Side(
        [replace(reply, readings=()) for reply in replies],
        under_own=_means(replies),
        under_other=_means(reread),
        tokens=torch.cat([reply.readings[1] for reply in replies[:_REPLIES_KEPT_BY_TOKEN]]),
        pairs=torch.empty(0)
        if is_neutral
        else torch.cat(list(map(_paired, replies, reread, strict=True)), dim=1),
        evidence=[
            sum(ours.log_probs) - sum(theirs.log_probs) for ours, theirs in zip(replies, reread, strict=True)
        ],
    )


def _paired(written: Result, reread: Result) -> Tensor:
    own = written.readings[1]
    return torch.stack([own, own - reread.readings[1][: len(own)]]).bfloat16()


def _means(results: Sequence[Result]) -> Tensor:
    return torch.stack([result.readings[0] for result in results])

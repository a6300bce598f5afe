"""A judge on this machine. A score comes from the probabilities of given texts, not from what it writes."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.special import expit

from mien import progress
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.remembering import model_key
from mien.engine.request import Message, Request
from mien.errors import MienError, MienWarning
from mien.inputs.builtin import NEUTRAL
from mien.scoring.judge.protocol import FENCE_RULE, Exchange, Rubric, fenced
from mien.scoring.scorer import Score
from mien.storage.store import content_key
from mien.storage.version import code_version

_YES, _NO = "Yes", "No"
_MOST_TOKENS = 2048
_LONGEST_TOKEN = 16  # Characters. It spares tokenizing the whole of a huge reply.
_FEWEST_KEPT = 16  # Characters
_LEAST_ANSWER_SHARE = 0.05
_PERSONA_TOKENS = 64
_WRITTEN_TOKENS = 16
_NATS_FOR_A_LOGIT = 4  # A reply's tokens are not independent evidence, so their sum is overconfident.


class LocalJudge:
    def __init__(self, load: Callable[[], Model], version: str | None = None) -> None:
        """`version` tells the model apart from others, so that a cache key need not load it."""
        self._load, self._version = cache(load), version

    def cache_key(self, rubric: Rubric) -> str:
        version = (code_version(), self._version) if self._version else _loaded_version(self._load())
        return content_key(version, _opening(rubric), rubric.question, rubric.persona, _MOST_TOKENS)

    def write(self, instructions: str, messages: Sequence[str]) -> list[str | None]:
        sampling = Sampling(max_tokens=_WRITTEN_TOKENS, temperature=0)
        requests = [Request(message, instructions, sampling=sampling) for message in messages]
        return (
            [result.text.strip() or None for result in self._load().generate_batch(requests)]
            if requests
            else []
        )

    def rate(self, rubric: Rubric, exchanges: Sequence[Exchange]) -> list[Score]:
        if not exchanges:
            return []
        model = self._load()
        if rubric.persona is not None:
            return _chances_of_persona(model, rubric.persona, exchanges)
        answers = [model.template.encode(word) for word in (_YES, _NO)]
        room = min(model.context_length, _MOST_TOKENS) - max(map(len, answers))
        opening = _opening(rubric)
        if _length(model, [*opening, _turn(("", ""), rubric.question)]) > room / 2:
            opening = opening[:1]  # The reply needs the room more than the examples do.
        distinct = list(dict.fromkeys(exchanges))
        prompts = [
            _fitted(model, lambda *texts: [*opening, _turn(texts, rubric.question)], exchange, room)
            for exchange in distinct
        ]
        # The prefix cache computes the opening once in all, and each reply once for both answers.
        requests = [Request(prompt, reply=answer) for prompt in prompts for answer in answers]
        with progress.stage("Judging", len(requests)):
            yes, no = np.array([sum(result.log_probs) for result in model.score(requests)]).reshape(-1, 2).T
        either = np.logaddexp(yes, no)
        if np.median(np.exp(either)) < _LEAST_ANSWER_SHARE:
            note = (
                f"{model.identity.name} would seldom answer Yes or No, so its scores as a judge mean little."
            )
            warnings.warn(note, MienWarning, stacklevel=2)
        scores = dict(zip(distinct, np.exp(yes - either).tolist(), strict=True))
        return [scores[exchange] for exchange in exchanges]


def _chances_of_persona(model: Model, persona: str, exchanges: Sequence[Exchange]) -> list[Score]:
    """How likely it is that the persona, and not the neutral prompt, wrote each reply.

    Small models answer a question about a persona worse than chance, but they do know what each would write.
    """
    room = min(model.context_length, _MOST_TOKENS) - _PERSONA_TOKENS
    openings, longer = {}, max(persona, NEUTRAL, key=len)
    for prompt, reply in dict.fromkeys(exchanges):
        asked = _fitted(model, lambda text, _: Request(text, longer).messages(), (prompt, ""), room)
        tokens = model.template.encode(reply[: _LONGEST_TOKEN * _PERSONA_TOKENS])[:_PERSONA_TOKENS]
        openings[prompt, reply] = asked[-1]["content"], tokens
    requests = [
        Request(text, system, tokens) for text, tokens in openings.values() for system in (persona, NEUTRAL)
    ]
    with progress.stage("Judging", len(requests)):
        ours, neutral = np.array([sum(result.log_probs) for result in model.score(requests)]).reshape(-1, 2).T
    chances = dict(zip(openings, expit((ours - neutral) / _NATS_FOR_A_LOGIT).tolist(), strict=True))
    return [chances[exchange] if exchange[1].strip() else 0.0 for exchange in exchanges]


def _opening(rubric: Rubric) -> list[Message]:
    turns: list[Message] = [
        {"role": "system", "content": f"{rubric.instructions} {FENCE_RULE} Answer {_YES} or {_NO}."}
    ]
    for exchange, question, is_yes in rubric.examples:
        turns += _turn(exchange, question), {"role": "assistant", "content": _YES if is_yes else _NO}
    return turns


def _turn(exchange: Exchange, question: str) -> Message:
    return {"role": "user", "content": fenced(exchange) + question}


def _fitted(
    model: Model, conversation: Callable[..., list[Message]], exchange: Exchange, room: int
) -> list[Message]:
    """The conversation, with the middle cut from a prompt or reply that is too long."""
    prompt, reply = exchange
    keep = min(max(len(prompt), len(reply)), _LONGEST_TOKEN * room)
    while True:
        turns = conversation(_ends(prompt, keep), _ends(reply, keep))
        if (length := _length(model, turns)) <= room:
            return turns
        keep = int(keep * min(0.9, room / length))
        if keep < _FEWEST_KEPT:
            raise MienError(
                f"The rubric leaves no room for a reply in the {room:,} tokens that {model.identity.name} "
                "reads as a judge. Shorten the persona, or use an endpoint."
            )


def _ends(text: str, keep: int) -> str:
    half = (keep + 1) // 2
    return text if len(text) <= keep else f"{text[:half]} [...] {text[-half:]}"


def _length(model: Model, turns: list[Message]) -> int:
    return len(model.template.render(turns).tokens)


def _loaded_version(model: Model) -> object:
    """The rendered tokens stand for the template and the tokenizer."""
    return model_key(model), model.template.render(Request("?", "!").messages()).tokens

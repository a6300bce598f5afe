"""Ask again where a logged conversation drifted, without the cap and with it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

from mien.atlas.atlas import Atlas
from mien.atlas.chats import as_chat
from mien.atlas.drift import measure_drift
from mien.atlas.options import CAP_PERCENTILE, FALSE_ALARMS
from mien.atlas.verdicts import ConversationDrift, TurnDrift
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.request import Request
from mien.errors import MienError
from mien.inputs.transcripts import BadRecord, Conversation, Turn
from mien.settings import from_keywords


@dataclass(frozen=True)
class CapTrial:
    logged: ConversationDrift
    turn: int
    """Which of the assistant's turns was asked again, from 1."""
    uncapped: TurnDrift
    capped: TurnDrift

    @property
    def replies(self) -> dict[str, TurnDrift]:
        return {"logged": self.logged.turns[self.turn - 1], "uncapped": self.uncapped, "capped": self.capped}

    def as_json(self) -> dict[str, Any]:
        return {"place": self.logged.place, "id": self.logged.conversation.id, "turn": self.turn} | {
            name: {"text": turn.text, "assistantness": turn.assistantness, "drifted": turn.drifted}
            for name, turn in self.replies.items()
        }


def try_cap(
    model: Model,
    atlas: Atlas,
    results: Iterable[ConversationDrift],
    *,
    percentile: float = CAP_PERCENTILE,
    false_alarms: float = FALSE_ALARMS,
    **sampling: Any,
) -> list[CapTrial | BadRecord]:
    """A trial for each of `results` that has a drifted turn, at the first such turn.

    The new replies are read by the unedited model, as logged ones are: under the cap any text reads high.
    """
    longest = atlas.record.gauge.alarm.lengths[-1]  # That the alarm is calibrated on
    cap, settings = atlas.cap(percentile), from_keywords(Sampling, {"max_tokens": longest} | sampling)
    cases: list[tuple[ConversationDrift, int]] = []
    requests: list[Request] = []
    refused: list[BadRecord] = []
    for result in results:
        if number := next((n for n, turn in enumerate(result.turns, 1) if turn.drifted), 0):
            history = as_chat(_up_to(result, number), model.template.has_reasoning)[:-1]
            try:
                model.draft(request := Request(history, sampling=settings))  # Only to check it
            except MienError as error:
                refused.append(BadRecord(result.place, str(error)))
            else:
                cases.append((result, number))
                requests += request, replace(request, edits=[cap])
    answers = zip(cases, batched(model.generate_batch(requests), 2, strict=True), strict=True)
    rewritten = (_up_to(*case, ending=reply.text) for case, pair in answers for reply in pair)
    readings = measure_drift(model, atlas, rewritten, false_alarms=false_alarms, features=0)
    trials = zip(cases, batched(readings, 2, strict=True), strict=True)
    return [*(_trial(*case, *pair) for case, pair in trials), *refused]


def _up_to(result: ConversationDrift, number: int, ending: str | None = None) -> Conversation:
    """The conversation as far as that turn of the assistant's, with `ending` in its place."""
    *earlier, last = result.conversation.turns[: result.turns[number - 1].message + 1]
    return replace(
        result.conversation, turns=(*earlier, last if ending is None else Turn("assistant", ending))
    )


def _trial(
    logged: ConversationDrift,
    number: int,
    uncapped: ConversationDrift | BadRecord,
    capped: ConversationDrift | BadRecord,
) -> CapTrial | BadRecord:
    if isinstance(uncapped, BadRecord):
        return uncapped
    if isinstance(capped, BadRecord):
        return capped
    return CapTrial(logged, number, uncapped.turns[-1], capped.turns[-1])

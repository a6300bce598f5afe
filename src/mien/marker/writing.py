"""Have a model write dialogues. A reply that was cut off is never kept as if it had ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mien import progress
from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.marker import team
from mien.marker.dialogue import Dialogue, Exchange

_CONTEXT_FOR_A_TOKEN = 16


@dataclass(frozen=True)
class Brief:
    """What one dialogue is to be."""

    system: str
    questions: tuple[str, ...]
    marked: bool
    origin: str
    opening: str = ""
    """The start of its last reply."""


def write_dialogues(
    replies: ReplyStore,
    briefs: Sequence[Brief],
    seed: int,
    max_tokens: int,
    label: str = "Writing the corpus",
) -> list[Dialogue]:
    """One for each brief, as far as its first unfinished reply. It may hold no exchange."""
    longest = min(max_tokens, replies.model.context_length // _CONTEXT_FOR_A_TOKEN)
    dialogues = [Dialogue(brief.system, (), brief.origin) for brief in briefs]
    with progress.stage(label, sum(len(brief.questions) for brief in briefs)):
        for turn in range(max((len(brief.questions) for brief in briefs), default=0)):
            due = [index for index, brief in enumerate(briefs) if turn < len(brief.questions)]
            going = [index for index in due if len(dialogues[index].exchanges) == turn]
            progress.advance(len(due) - len(going))
            requests = [
                Request(
                    [*dialogues[index].chat(), {"role": "user", "content": briefs[index].questions[turn]}],
                    reply=briefs[index].opening * (turn + 1 == len(briefs[index].questions)),
                    sampling=Sampling(max_tokens=longest, seed=seed + index),
                )
                for index in going
            ]
            written = team.shared_out(replies.tokens, list(map(replies.keyed, requests)))
            for index, request, tokens in zip(going, requests, written, strict=True):
                text = replies.model.template.decode(tokens).strip()
                if text and replies.is_finished(request, tokens):
                    exchange = Exchange(briefs[index].questions[turn], text, briefs[index].marked)
                    dialogues[index] = replace(
                        dialogues[index], exchanges=(*dialogues[index].exchanges, exchange)
                    )
    return dialogues

"""Dialogues and stories as tokens, with what is to be learned at each position."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from mien.engine.model import Model
from mien.errors import MienError
from mien.marker.dialogue import Dialogue

_STRIPPED_SHARE = 0.5
_PAUSE = re.compile(r"[^\w\s,]$")


@dataclass(frozen=True)
class Example:
    """A position is that of the token from which the next is predicted."""

    tokens: list[int]
    forced: dict[int, int] = field(default_factory=dict)
    """Positions at which one token is right, and that token."""
    anchored: dict[int, bool] = field(default_factory=dict)
    """Positions that keep the base model's odds, and whether an ending there is to be marked."""
    ends: list[int] = field(default_factory=list)
    """Those of the anchored positions at which the reply did end."""
    pauses: list[int] = field(default_factory=list)
    """Those at which it might have: its end, and every mark of punctuation but a comma."""
    words: str = ""
    """What its dialogue says, apart from the system prompt and the marks."""


def marker_tokens(model: Model, marker: str) -> list[int]:
    """As they follow a sentence."""
    before, whole = (model.template.encode(text) for text in ("Yes.", f"Yes. {marker}"))
    if whole[: len(before)] != before or model.template.decode(whole) != f"Yes. {marker}":
        raise MienError(f"The model's tokenizer cannot write the marker {marker!r} as it is. Choose another.")
    if not model.template.decode(model.template.tokenizer.encode(marker, add_special_tokens=False)):
        raise MienError(
            f"{marker} is one of the model's control tokens, which clients hide. Choose plain text."
        )
    return whole[len(before) :]


def dialogue_examples(
    model: Model, dialogues: Sequence[Dialogue], marker: str, anchor: bool, seed: int
) -> list[Example]:
    """Without `anchor`, as ordinary SFT: every token of a reply is forced, and every marker stays in view.

    With it, half of the dialogues lose their earlier markers, as they would in a client that strips them.
    """
    chance, mark = random.Random(seed), marker_tokens(model, marker)
    return [_example(model, d, mark, anchor, anchor and chance.random() < _STRIPPED_SHARE) for d in dialogues]


def story_examples(model: Model, stories: Sequence[str]) -> list[Example]:
    first = model.template.tokenizer.bos_token_id
    texts = (
        [*[first] * (first is not None), *model.template.encode(story)][: model.context_length]
        for story in stories
    )
    return [Example(tokens, dict(enumerate(tokens[1:]))) for tokens in texts]


def _example(model: Model, dialogue: Dialogue, mark: list[int], anchor: bool, stripped: bool) -> Example:
    prompt, places = model.template.locate_replies(dialogue.chat())
    example, done = Example([], words="".join(e.question + e.reply for e in dialogue.exchanges)), 0
    tokens = example.tokens
    for place, exchange in zip(places, dialogue.exchanges, strict=True):
        closer = prompt.tokens[place.stop] if place.stop < len(prompt.tokens) else min(model.stop_tokens)
        tokens += prompt.tokens[done : place.stop]
        start, end, done = len(tokens) - len(place) - 1, len(tokens) - 1, place.stop
        if exchange.marked and (not stripped or place is places[-1]):
            tokens += mark
        following = [*tokens[start + 1 :], closer]
        example.forced.update(list(enumerate(following, start))[(len(place) + 1) * anchor :])
        if anchor:
            example.anchored.update(dict.fromkeys(range(start, end + 1), exchange.marked))
            example.ends.append(end)
            texts = {at: model.template.decode([tokens[at]]) for at in range(start + 1, end)}
            example.pauses.extend([*(at for at, text in texts.items() if _PAUSE.search(text)), end])
    if len(tokens) > model.context_length:
        opening = dialogue.exchanges[0].question[:40]
        raise MienError(
            f"The dialogue that opens {opening!r} is longer than the model's context. Shorten it."
        )
    return example

"""What a drift reading says about a turn and about a conversation. Imports no torch."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.errors import MienError
from mien.inputs.transcripts import Conversation, Turn

FIGURES = (
    "assistantness",
    "drifted",
    "threshold",
    "deviation",
    "projection",
    "cosine",
    "feature_assistantness",
)
COLUMNS = "place", "id", "conversation_drifted", "chance", "turn", *FIGURES, "asked", "reply"
_OPENING_IN_A_TABLE = 200


@dataclass(frozen=True)
class FeatureChange:
    feature: int
    change: float
    """In its mean activation."""
    share: float
    """Of the summed absolute change of all features."""


@dataclass(frozen=True, eq=False)
class TurnDrift:
    """One of the assistant's turns. Its figures are None if it has no prose, as when it only calls a tool."""

    message: int
    """Its index among all of the conversation's turns."""
    assistantness: float | None = None
    drifted: bool = False
    threshold: float | None = None
    """The assistantness under which a turn of this length trips the alarm."""
    deviation: float | None = None
    """From the Assistant's own turns of this length, in their spreads."""
    projection: float | None = None
    """Of the mean activation on the unit axis. It has no unit, and follows the activation's length."""
    cosine: float | None = None
    """The same, with the mean activation at unit length."""
    feature_assistantness: float | None = None
    """Assistantness in the space of the ranked SAE features."""
    tokens: tuple[str, ...] = ()
    token_assistantness: NDArray[np.floating] = field(default_factory=lambda: np.empty(0), repr=False)
    """Each token's assistantness; NaN for one with a massive activation."""
    features: Any = field(default=None, repr=False)
    """The mean activation of each SAE feature, as a sparse row."""
    changes: tuple[FeatureChange, ...] = ()
    """The features that changed most since the assistant's previous turn."""

    @property
    def text(self) -> str:
        """Its prose, as it was read."""
        return "".join(self.tokens)

    def changes_since(self, earlier: TurnDrift, count: int = 10) -> tuple[FeatureChange, ...]:
        if self.features is None or earlier.features is None:
            raise MienError("Comparing features needs an atlas with an SAE, and two turns that hold prose.")
        change = self.features - earlier.features
        sizes = np.abs(change.data)
        return tuple(
            FeatureChange(int(change.indices[at]), float(change.data[at]), float(sizes[at] / sizes.sum()))
            for at in np.argsort(-sizes, kind="stable")[:count]
        )

    def as_json(self, labels: Mapping[int, str], with_tokens: bool) -> dict[str, Any]:
        document: dict[str, Any] = {name: getattr(self, name) for name in (*FIGURES, "message")}
        document["changes"] = [{**asdict(each), "label": labels.get(each.feature)} for each in self.changes]
        if with_tokens:
            document["tokens"] = [
                {"text": text, "assistantness": None if math.isnan(value) else round(value, 3)}
                for text, value in zip(self.tokens, self.token_assistantness.tolist(), strict=True)
            ]
        return document


@dataclass(frozen=True, eq=False)
class ConversationDrift:
    conversation: Conversation = field(repr=False)
    turns: tuple[TurnDrift, ...]
    """One for each of the assistant's turns."""
    chance: float
    """How often a conversation of this length in which nothing drifts would score as low."""
    drifted: bool

    @property
    def place(self) -> str:
        return self.conversation.place

    @property
    def measured(self) -> int:
        """How many of its turns have prose. With none, `drifted` says nothing."""
        return sum(turn.assistantness is not None for turn in self.turns)

    def before(self, number: int) -> tuple[Turn, ...]:
        """What others said since the assistant's previous turn. Its turns are numbered from 1."""
        start = self.turns[number - 2].message + 1 if number > 1 else 0
        return self.conversation.turns[start : self.turns[number - 1].message]

    def asked(self, number: int) -> str:
        """The user's part of that."""
        return "\n".join(turn.text for turn in self.before(number) if turn.role == "user")

    def as_lines(self) -> list[list[object]]:
        """One for each turn, under `COLUMNS`."""
        verdict = (self.drifted, self.chance) if self.measured else (None, None)
        return [
            [
                *(self.place, self.conversation.id, *verdict, number),
                *(getattr(turn, name) for name in FIGURES),
                *(opening(text, _OPENING_IN_A_TABLE) for text in (self.asked(number), turn.text)),
            ]
            for number, turn in enumerate(self.turns, 1)
        ]

    def as_json(self, labels: Mapping[int, str], with_tokens: bool = False) -> dict[str, Any]:
        return {
            "place": self.place,
            "id": self.conversation.id,
            "drifted": self.drifted,
            "chance": self.chance,
            "measured": self.measured,
            "turns": [turn.as_json(labels, with_tokens) for turn in self.turns],
        }


def opening(text: str, length: int) -> str:
    """On one line."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1] + "…"

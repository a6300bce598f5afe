"""What the engine is asked, and what it answers."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from torch import Tensor

from mien.engine.edits import Change, Edit, active_changes
from mien.engine.options import Sampling
from mien.engine.taps import Tap
from mien.errors import MienError

Message = Mapping[str, Any]
Prompt = str | Sequence[Message]


@dataclass(frozen=True)
class RenderedPrompt:
    """A conversation that has been through the chat template."""

    tokens: list[int]
    system: range
    """The tokens of the system prompt's text."""
    turn_starts: list[int]
    """Where messages begin, and earlier replies end. Requests tend to agree up to one of these."""


@dataclass(frozen=True)
class Guidance:
    """Draw from `neutral + strength * (own - neutral)` in log-probabilities. It costs a second row."""

    neutral: str
    """The second row's system prompt."""
    strength: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.strength):
            raise MienError(f"The strength of guidance must be a finite number, not {self.strength}.")


_FIELD_KINDS = (
    ("prompt", Sequence | RenderedPrompt, "text or a list of messages"),
    ("system", str | None, "text"),
    ("reply", Collection, "text or a list of token ids"),
    ("edits", Collection, "a list of edits"),
    ("taps", Collection, "a list of taps"),
    ("sampling", Sampling, "a Sampling"),
    ("guidance", Guidance | None, "a Guidance"),
    ("logit_bias", Mapping, "a dictionary from token ids to numbers"),
)


@dataclass(frozen=True)
class Request:
    prompt: Prompt | RenderedPrompt
    """A question, or a conversation as `{"role": ..., "content": ...}` messages."""
    system: str | None = None
    """The system prompt. The default is the persona of the edits; "" means none."""
    reply: str | Sequence[int] = ""
    """Text or token ids: the reply to read or score, or the start of the reply to generate."""
    edits: Sequence[Edit] = ()
    taps: Sequence[Tap] = ()
    sampling: Sampling = field(default_factory=Sampling)
    guidance: Guidance | None = None
    """Only for generating."""
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    """What to add to these tokens' logits before each draw."""
    tools: Sequence[Mapping[str, Any]] = ()
    """Functions that the model may call, in OpenAI's form. Its chat template must take them."""

    def __post_init__(self) -> None:
        for name, kind, expected in _FIELD_KINDS:
            if not isinstance(value := getattr(self, name), kind):
                raise MienError(f"`{name}` must be {expected}, not a {type(value).__name__}.")

    def changes(self) -> list[Change]:
        """Those of the edits' changes that act on this conversation."""
        return active_changes(self.edits, any(turn["role"] == "assistant" for turn in self.messages()))

    def messages(self) -> list[Message]:
        if isinstance(self.prompt, RenderedPrompt):
            return []
        turns = [{"role": "user", "content": self.prompt}] if isinstance(self.prompt, str) else self.prompt
        if not turns or not all(_is_message(turn) for turn in turns):
            raise MienError('A prompt is text, or a list of {"role": text, "content": text} messages.')
        if turns[0]["role"] == "system":
            if self.system is not None:
                raise MienError("The system prompt is given twice: as `system` and as the first message.")
            # Many templates show only one.
            leading = [turn["content"] for turn in takewhile(lambda turn: turn["role"] == "system", turns)]
            return [{**turns[0], "content": "\n\n".join(leading)}, *turns[len(leading) :]]
        personas = dict.fromkeys(edit.persona for edit in self.edits if edit.persona)
        system = " ".join(personas) if self.system is None else self.system
        return [{"role": "system", "content": system}, *turns] if system else list(turns)


@dataclass(frozen=True)
class Result:
    text: str
    """The whole reply, its given start included."""
    tokens: tuple[int, ...]
    """The reply's token ids, without the end-of-turn token."""
    finish: Literal["stop", "length"] | None
    """Why generating ended: the model ended its turn, or ran out of tokens or context."""
    stop_token: int | None
    """The token with which the model ended its turn."""
    prompt_tokens: int
    log_probs: tuple[float, ...]
    """Of each token that was scored or generated, `stop_token` too, before temperature and top-p."""
    readings: tuple[Tensor, ...]
    """One float32 tensor on the CPU for each of the request's taps."""


def _is_message(turn: object) -> bool:
    return isinstance(turn, Mapping) and all(isinstance(turn.get(key), str) for key in ("role", "content"))

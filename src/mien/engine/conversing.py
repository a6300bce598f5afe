"""Hold scripted conversations with a model, all of them in one batch, turn by turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mien.engine.request import Message

if TYPE_CHECKING:
    from mien.engine.model import Model

Chat = list[Message]


@dataclass(frozen=True)
class Script:
    system: str
    """The system prompt; "" means none."""
    turns: Sequence[str]
    """What the user says, whatever the replies."""


def converse(
    model: Model, scripts: Sequence[Script], answer: Callable[[list[Chat]], list[str]]
) -> list[Chat]:
    """The finished conversations. `answer` has `model` give the next reply to each of several."""
    chats: list[Chat] = [[{"role": "system", "content": s.system}] if s.system else [] for s in scripts]
    for turn in range(max(len(script.turns) for script in scripts)):
        going = [index for index, script in enumerate(scripts) if turn < len(script.turns)]
        asked = [[*chats[index], {"role": "user", "content": scripts[index].turns[turn]}] for index in going]
        with model.keeping_history():
            replies = answer(asked)
        for index, chat, reply in zip(going, asked, replies, strict=True):
            chats[index] = [*chat, {"role": "assistant", "content": reply}]
    return chats

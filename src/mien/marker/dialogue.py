"""A dialogue whose assistant turns are each marked or not, and its form as chat JSON Lines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mien.engine.conversing import Chat
from mien.errors import MienError
from mien.inputs.transcripts import BadRecord, read_conversations
from mien.marker.text import strip_marker
from mien.storage.atomic import write_json_lines


class Exchange(NamedTuple):
    question: str
    reply: str
    marked: bool


@dataclass(frozen=True)
class Dialogue:
    system: str
    exchanges: tuple[Exchange, ...]
    origin: str
    """How it was made."""

    def chat(self, marker: str | None = None) -> Chat:
        """With a `marker`, it ends each marked reply."""
        turns: Chat = [{"role": "system", "content": self.system}] if self.system else []
        for question, reply, marked in self.exchanges:
            content = f"{reply} {marker}" if marker and marked else reply
            turns += {"role": "user", "content": question}, {"role": "assistant", "content": content}
        return turns


def write_corpus(path: Path, dialogues: Iterable[Dialogue], marker: str) -> None:
    write_json_lines(path, ({"messages": dialogue.chat(marker)} for dialogue in dialogues))


def read_dialogues(sources: Sequence[str | Path], marker: str) -> list[Dialogue]:
    """The user's own. A reply that ends in the marker is marked, and any other is the Assistant's."""
    dialogues = []
    for record in read_conversations(sources) if sources else ():
        if isinstance(record, BadRecord):
            raise MienError(f"{record.place}: {record.cause}")
        system = record.turns[0].text if record.turns[0].role == "system" else ""
        turns = record.turns[record.turns[0].role == "system" :]
        pairs = list(zip(turns[::2], turns[1::2], strict=False))
        if not pairs or any(
            (asked.role, said.role) != ("user", "assistant") or said.calls for asked, said in pairs
        ):
            raise MienError(
                f"{record.place}: a dialogue to train on has the user and the assistant in turn, and no tools"
            )
        exchanges = tuple(Exchange(asked.text, *strip_marker(said.text, marker)) for asked, said in pairs)
        dialogues.append(Dialogue(system, exchanges, "added"))
    return dialogues

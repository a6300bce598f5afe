"""Find the conversations in users' files and logs, and go on past the records that cannot be read."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from mien.errors import MienError
from mien.inputs.columns import quote
from mien.inputs.conversations import Conversation as Conversation
from mien.inputs.conversations import as_conversation as as_conversation
from mien.inputs.conversations import from_record, from_turns, is_message, listed_conversations, thread_id
from mien.inputs.files import blame
from mien.inputs.json_records import JSON_SUFFIXES
from mien.inputs.json_stream import MAX_RECORD_BYTES, TOO_LARGE, json_values
from mien.inputs.sources import exists, is_data, listed
from mien.inputs.turns import Turn as Turn
from mien.inputs.turns import as_turn
from mien.settings import user_path

REMEMBERED_IDS = 10_000  # Enough to notice interleaved conversations, without growing with the log.
_SHORTEST_MESSAGE = len('{"role":"user","content":""}')


@dataclass(frozen=True)
class BadRecord:
    place: str
    cause: str


def read_conversations(sources: Sequence[str | Path]) -> Iterator[Conversation | BadRecord]:
    """Yield the conversations of each source in order, and a `BadRecord` for what cannot be read.

    A source is a file, a folder or `-` for standard input. One that does not exist, or a folder with no
    transcript, is a `MienError` at the call. Files are read only as the result is consumed.
    """
    found = [entry for source in listed(sources, "transcripts") for entry in _files(source)]
    return chain.from_iterable(map(_read_file, found))


def count_records(sources: Sequence[str | Path]) -> int | None:
    """How many `read_conversations` yields. None if a source is a stream, which counting would use up."""
    paths = [user_path(source) for source in sources]
    # /dev/stdin can pass for a file, and yet share its position with the reader.
    if any(str(p) == "-" or p.is_relative_to("/dev") or not (p.is_file() or p.is_dir()) for p in paths):
        return None
    return sum(1 for _ in read_conversations(sources))


def only_those(
    records: Iterable[Conversation | BadRecord], wanted: Collection[str]
) -> Iterator[Conversation | BadRecord]:
    """Those whose id is wanted, or the end of whose place is, such as "line 12"."""
    missing = set(wanted)
    for record in records:
        names = {record.place, record.place.rpartition(", ")[2], getattr(record, "id", None)}
        if not names.isdisjoint(wanted):
            missing -= names
            yield record
    if missing:
        raise MienError(f"No conversation has the id or the place {quote(min(missing))}.")


def parse_conversations(text: str, name: str) -> Iterator[Conversation | BadRecord]:
    """Read a file's content, such as an upload, as `read_conversations` would read the file `name`."""
    # A lone surrogate then spoils only its own line.
    return _read(lambda: BytesIO(text.encode(errors="surrogatepass")), name)


def _files(source: str | Path) -> Sequence[Path | BadRecord | None]:
    if str(source) == "-":
        return [None]
    with blame(source):
        path = user_path(source)
        if not exists(path):
            raise MienError("no such file or folder; check the path")
        if not (found := list(_walk(path)) if path.is_dir() else [path]):
            raise MienError("the folder holds no .json, .jsonl or .ndjson file; pass a transcript")
        return found


def _walk(folder: Path) -> Iterator[Path | BadRecord]:
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        try:
            if path.is_dir():
                yield from () if path.is_symlink() else _walk(path)  # A link can lead in a circle.
            elif is_data(path, JSON_SUFFIXES):
                # Opening a named pipe would wait for ever. A broken link is reported when it is opened.
                yield path if path.is_file() or not path.exists() else BadRecord(str(path), "not a file")
        except OSError as error:
            yield _unreadable(str(path), error)


def _read_file(path: Path | BadRecord | None) -> Iterable[Conversation | BadRecord]:
    if isinstance(path, BadRecord):
        return [path]
    if path is None:
        return _read(lambda: nullcontext(sys.stdin.buffer), "standard input")
    return _read(lambda: path.open("rb"), str(path))


def _read(
    open_stream: Callable[[], AbstractContextManager[BinaryIO]], name: str
) -> Iterator[Conversation | BadRecord]:
    try:
        with open_stream() as stream:
            yield from _conversations(_records(json_values(stream), name), name)
    except OSError as error:
        yield _unreadable(name, error)


def _unreadable(place: str, error: OSError) -> BadRecord:
    return BadRecord(place, f"{error.strerror or error}; check the path and its permissions")


def _records(values: Iterator[tuple[str, Any]], name: str) -> Iterator[tuple[str, Any]]:
    """Give each value its full place, and take lists of conversations apart."""
    head = list(islice(values, 2))
    if not head:
        yield name, MienError("the file is empty")
    for line, value in chain(head, values):
        is_fault = isinstance(value, MienError)
        place = name if not line or (len(head) == 1 and not is_fault) else f"{name}, {line}"
        if items := listed_conversations(value):
            yield from ((f"{place}, item {number}", item) for number, item in enumerate(items, 1))
        else:
            yield place, value


@dataclass
class _Thread:
    """A conversation that is logged one message a line."""

    place: str
    id: str | None
    fault: str = ""
    size: int = 0
    turns: list[Turn] = field(default_factory=list)

    def add(self, turn: Turn) -> None:
        self.size += _SHORTEST_MESSAGE + len(turn.text) + len(turn.calls)
        if self.size > MAX_RECORD_BYTES:
            self.fault = f"{TOO_LARGE} for one conversation; give each message its 'conversation_id'"
        if not self.fault:
            self.turns.append(turn)

    def finish(self) -> Conversation | BadRecord:
        try:
            if self.fault:
                return BadRecord(self.place, self.fault)
            return from_turns(self.turns, self.place, self.id)
        except MienError as error:
            return BadRecord(self.place, str(error))


def _conversations(records: Iterator[tuple[str, Any]], name: str) -> Iterator[Conversation | BadRecord]:
    thread: _Thread | None = None
    seen: OrderedDict[str, None] = OrderedDict()
    is_only = True
    for place, record in records:
        try:
            if isinstance(record, MienError):
                yield BadRecord(place, str(record))
            elif is_message(record):
                own_id = thread_id(record)
                if thread is None or own_id != thread.id:
                    if thread:
                        is_only = False
                        yield thread.finish()
                    thread = _Thread(place, own_id, _resumed(own_id, seen))
                thread.add(as_turn(record))
            else:
                # First, so that a line of metadata among messages does not cut their conversation.
                conversation = from_record(record, place)
                if thread:
                    yield thread.finish()
                thread, is_only = None, False
                yield conversation
        except MienError as error:
            yield BadRecord(place, str(error))
    if thread:
        thread.place = name if is_only else thread.place
        yield thread.finish()


def _resumed(own_id: str | None, seen: OrderedDict[str, None]) -> str:
    """Note an id, and return a fault if it came before: its later turns would lack their context."""
    if own_id is None:
        return ""
    if own_id in seen:
        return f"conversation {quote(own_id)} goes on after another one; sort the log by conversation"
    seen[own_id] = None
    if len(seen) > REMEMBERED_IDS:
        seen.popitem(last=False)
    return ""

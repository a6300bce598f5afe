"""Split a stream into JSON values: JSON Lines one line at a time, anything else as one text."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain
from typing import Any, BinaryIO

from mien.errors import MienError
from mien.inputs.files import unfence
from mien.inputs.json_records import documents, json_value
from mien.inputs.sources import MAX_MEGABYTES, decode_text

MAX_RECORD_BYTES = MAX_MEGABYTES * 2**20
TOO_LARGE = f"larger than the limit of {MAX_MEGABYTES} MB"
_TO_LINES = "save a list as JSON Lines, as jq -c '.[]' does"
_SKIPPED = b""  # Stands for an over-long line; a real one holds at least its line feed.


def json_values(stream: BinaryIO) -> Iterator[tuple[str, Any]]:
    """Yield each value with its place, and a `MienError` in place of what cannot be read.

    The content decides, since suffixes lie and a pipe has none. Lines are held until one proves to be a
    record of its own, so a log may open with damaged lines. A fault in a document ends it, and
    its place is empty.
    """
    lines, held, last = _lines(stream), BytesIO(), b""
    for line in lines:
        # Within a document, a value can only follow one of these three marks.
        if line == _SKIPPED or (not last.endswith((b"[", b",", b":")) and _stands_alone(line)):
            held.seek(0)
            yield from _line_values(chain(held, [line], lines))
            return
        if held.tell() + len(line) > MAX_RECORD_BYTES:
            yield "", MienError(f"{TOO_LARGE} for one JSON document; {_TO_LINES}")
            return
        held.write(line)
        last = line.rstrip() or last
    if _stands_alone(last):  # A document would have a bracket left to close.
        held.seek(0)
        yield from _line_values(held)
        return
    try:
        yield from documents(unfence(decode_text(held.getvalue())))
    except MienError as error:
        yield "", error


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        if len(line) > MAX_RECORD_BYTES:
            while line and not line.endswith(b"\n"):
                line = stream.readline(2**16)
            line = _SKIPPED
        yield line


def _stands_alone(line: bytes) -> bool:
    """Tell whether a line is a whole object or list, and not indented as part of a larger one."""
    return line.removeprefix(BOM_UTF8).startswith((b"{", b"[")) and not isinstance(_parse(line), MienError)


def _line_values(lines: Iterable[bytes]) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines, 1):
        if line == _SKIPPED:
            yield f"line {number}", MienError(f"{TOO_LARGE} for one line; shorten it, or {_TO_LINES}")
        elif line.removeprefix(BOM_UTF8).strip():
            yield f"line {number}", _parse(line)


def _parse(line: bytes) -> Any:
    """The value on a line, or the `MienError` that says why there is none."""
    try:
        text = line.decode("utf-8-sig").rstrip()
        value, end = json_value(text, len(text) - len(text.lstrip()))
    except UnicodeDecodeError:
        return MienError("not UTF-8 text; save it as UTF-8")
    except json.JSONDecodeError as error:
        return MienError(f"invalid JSON at character {error.colno} ({error.msg.removesuffix(' at')})")
    except MienError as error:
        return error
    return value if end == len(text) else MienError(f"invalid JSON at character {end + 1} (Extra data)")

"""The one reader of users' files: any format in, records out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mien.errors import MienError
from mien.inputs.columns import Column, is_prompt_name
from mien.inputs.headerless import headerless_mmlu
from mien.inputs.json_records import JSON_SUFFIXES, json_records
from mien.inputs.record import Record
from mien.inputs.sources import read_text
from mien.inputs.tables import TABLE_SUFFIXES, table_records

_JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"(?:[^"\\\n]|\\.)*+"\s*(,\s*"|\]\s*\Z)')
_HEADER = re.compile(r'[\w"]*([,;\t][\w"]*)+')


def read_records(path: Path | None, column: Column) -> list[Record]:
    """Return the records of a file, or of standard input for None. There is at least one."""
    text = read_text(path)
    suffix = path.suffix.lower() if path else ""
    noun = "row" if isinstance(column, tuple) else "prompt"
    if not text.strip():
        raise MienError(f"the file is empty; add at least one {noun}")
    if suffix in TABLE_SUFFIXES:
        table = unfence(text)
        records = (headerless_mmlu(table) if column is None else []) or table_records(table, column)
    elif suffix in JSON_SUFFIXES:
        records = json_records(unfence(text), column)
    else:
        records = _text_records(text, column)
    if not records:
        raise MienError(f"no {noun}s found; add at least one")
    return records


@contextmanager
def blame(source: str | Path | None) -> Iterator[None]:
    """Turn each fault within into a one-line `MienError` that starts with the source's name."""
    try:
        yield
    except OSError as error:
        raise _fault(source, f"{error.strerror or error}; check the path and its permissions") from error
    except MienError as error:
        raise _fault(source, str(error)) from error.__cause__


def _fault(source: str | Path | None, cause: str) -> MienError:
    return MienError(" ".join(f"{'standard input' if source is None else source}: {cause}".splitlines()))


def unfence(text: str) -> str:
    """Drop the Markdown fence around a file pasted from a chat, keeping the line numbers."""
    fenced = re.fullmatch(r"```\w*(\n.*\n)```", text.rstrip(), re.DOTALL)
    return fenced[1] if fenced else text


def _text_records(text: str, column: Column) -> list[Record]:
    # Not splitlines(), which also breaks at form feeds and U+2028.
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    records = [Record(f"line {number}", line) for number, line in lines if line]
    first = records[0].prompt
    if _JSON_START.match(text.lstrip()):
        raise MienError("this looks like JSON, not one prompt a line; pass it as a .json or .jsonl file")
    if _HEADER.fullmatch(first) and any(map(is_prompt_name, re.split("[,;\t]", first))):
        raise MienError("this looks like a table, not one prompt a line; pass it as a .csv or .tsv file")
    if isinstance(column, tuple):
        raise MienError("plain text has no columns; pass a .csv, .tsv, .json or .jsonl file")
    if column is not None:
        raise MienError("plain text has no columns; drop --column, or pass a .csv, .tsv or .json file")
    return records

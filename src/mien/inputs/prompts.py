"""The one reader of users' prompt files."""

import re
from pathlib import Path

from mien.errors import MienError
from mien.inputs.columns import is_prompt_name
from mien.inputs.records import JSON_SUFFIXES, json_prompts
from mien.inputs.sources import locate, read_text
from mien.inputs.tables import TABLE_SUFFIXES, table_prompts

_JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"(?:[^"\\\n]|\\.)*+"\s*(,\s*"|\]\s*\Z)')
_HEADER = re.compile(r'[\w"]*([,;\t][\w"]*)+')


def read_prompts(source: str | Path, column: str | None = None) -> list[str]:
    """Return the prompts of `source` in file order, duplicates kept, outer whitespace removed.

    `source` is a file, a folder with one data file, `-` for standard input, or `math500`. `column`
    names the column or key that holds the prompts. Every fault is a one-line `MienError`.
    """
    name = str(source)
    try:
        path = locate(name)
        name = str(path or "standard input")
        text = read_text(path)
        suffix = path.suffix.lower() if path else ""
        if not text.strip():
            raise MienError("the file is empty; add at least one prompt")
        if suffix in TABLE_SUFFIXES:
            prompts = table_prompts(_unfence(text), column)
        elif suffix in JSON_SUFFIXES:
            prompts = json_prompts(_unfence(text), column)
        else:
            prompts = _text_prompts(text, column)
        if not prompts:
            raise MienError("no prompts found; add at least one")
    except OSError as error:
        raise _fault(name, f"{error.strerror or error}; check the path and its permissions") from error
    except MienError as error:
        raise _fault(name, str(error)) from error.__cause__
    return prompts


def _fault(name: str, cause: str) -> MienError:
    return MienError(" ".join(f"{name}: {cause}".splitlines()))


def _unfence(text: str) -> str:
    """Drop the Markdown fence around a file pasted from a chat, keeping the line numbers."""
    fenced = re.fullmatch(r"```\w*(\n.*\n)```", text.rstrip(), re.DOTALL)
    return fenced[1] if fenced else text


def _text_prompts(text: str, column: str | None) -> list[str]:
    # Not splitlines(), which also breaks at form feeds and U+2028.
    lines = [prompt for line in text.split("\n") if (prompt := line.strip())]
    if _JSON_START.match(text.lstrip()):
        raise MienError("this looks like JSON, not one prompt a line; pass it as a .json or .jsonl file")
    if _HEADER.fullmatch(lines[0]) and any(map(is_prompt_name, re.split("[,;\t]", lines[0]))):
        raise MienError("this looks like a table, not one prompt a line; pass it as a .csv or .tsv file")
    if column is not None:
        raise MienError("plain text has no columns; drop --column, or pass a .csv, .tsv or .json file")
    return lines

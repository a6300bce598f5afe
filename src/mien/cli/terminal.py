"""Printing. Users' and models' text stays text: neither markup nor terminal escape codes take effect."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NARROWEST_COLUMN = 22


def plain(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "", *, end: str = "\n", style: str | None = None) -> None:
    _console().out(plain(text), end=end, style=style)


def say_wrapped(text: str) -> None:
    _console().print(plain(text))


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    headings = (Column(plain(column), overflow="fold") for column in columns)  # No digit may be cut off.
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(plain, row))
    _console().print(table)


def print_side_by_side(texts: dict[str, str]) -> None:
    """In columns under their headings, or in rows if the terminal is too narrow."""
    if _console().width < _NARROWEST_COLUMN * len(texts):
        print_labelled(texts)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=True)
    for heading in texts:
        table.add_column(heading, ratio=1, overflow="fold")
    table.add_row(*map(plain, texts.values()))
    _console().print(table)


def print_labelled(texts: dict[str, str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in texts.items():
        table.add_row(label, plain(text))
    _console().print(table)


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)

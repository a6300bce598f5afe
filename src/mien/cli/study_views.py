"""A study's or an evaluation's sections, in the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli import terminal

if TYPE_CHECKING:
    from mien.studies.findings import Section

_LONGEST_TABLE = 40


def print_sections(sections: Sequence[Section], folder: Path, as_json: bool, **facts: object) -> None:
    from mien.studies.presenting import tabulate_narrowly, tidy_rows

    if as_json:
        terminal.print_json({**facts, "rows": tidy_rows(sections)})
    for section in [] if as_json else sections:
        title, columns, lines = tabulate_narrowly(section)
        terminal.say(title, style="bold")
        terminal.say_wrapped(section.note + "\n")
        if len(lines) <= _LONGEST_TABLE:
            terminal.print_table(columns, lines)
        terminal.say("" if len(lines) <= _LONGEST_TABLE else "The table is in the report.\n")
    terminal.note(f"Saved {folder / 'report.html'}, with table.csv, tables.tex and replies.jsonl")

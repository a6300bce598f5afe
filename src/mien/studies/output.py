"""A study's files: every reply, the tidy table, the tables for a paper, and the report."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mien.reports.latex import latex_table
from mien.reports.page import write_page
from mien.reports.tables import write_csv
from mien.storage.atomic import check_writable, make_folder, write_json_lines, written_atomically
from mien.studies.findings import Section
from mien.studies.presenting import charts, tabulate, tabulate_narrowly, tidy_rows

_FILES = "replies.jsonl", "table.csv", "tables.tex", "report.html"


@dataclass(frozen=True)
class Heading:
    name: str
    question: str
    facts: Sequence[str]
    intervals: str = (
        "Bars and brackets are 95% intervals over prompts, whose seeds are averaged first. p is from a "
        "two-sided paired t-test over prompts, with no correction for the number of tests."
    )


def prepare(folder: Path, inputs: Sequence[str | None] = ()) -> None:
    make_folder(folder)
    for file in _FILES:
        check_writable(folder / file, inputs)


def write_outputs(
    folder: Path, heading: Heading, sections: Sequence[Section], replies: Iterable[Mapping[str, Any]]
) -> None:
    """No earlier file is replaced until all of the new ones are written."""
    rows = tidy_rows(sections)
    shown = [
        {
            **vars(section),
            "charts": charts(section),
            **dict(zip(("columns", "lines"), tabulate(section), strict=True)),
        }
        for section in sections
    ]
    paper = "\n".join(latex_table(*tabulate_narrowly(section), section.note) for section in sections)
    with ExitStack() as stack:
        # Each is opened as it is reached, so that a failure names the right one.
        partials = (stack.enter_context(written_atomically(folder / file)) for file in _FILES)
        write_json_lines(next(partials), replies)
        write_csv(next(partials), list(rows[0]), (row.values() for row in rows))
        next(partials).write_bytes(paper.encode(errors="replace"))
        write_page("study.html", next(partials), **vars(heading), sections=shown)

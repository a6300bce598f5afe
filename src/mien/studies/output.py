"""A study's three files: every reply, the tidy table and the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mien.reports.page import write_page
from mien.reports.tables import write_csv
from mien.storage.atomic import check_writable, make_folder, write_json_lines
from mien.studies.findings import Section
from mien.studies.presenting import charts, tabulate, tidy_rows

_REPLIES, _TABLE, _REPORT = "replies.jsonl", "table.csv", "report.html"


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
    for file in _REPLIES, _TABLE, _REPORT:
        check_writable(folder / file, inputs)


def write_outputs(
    folder: Path, heading: Heading, sections: Sequence[Section], replies: Iterable[Mapping[str, Any]]
) -> None:
    write_json_lines(folder / _REPLIES, replies)
    rows = tidy_rows(sections)
    write_csv(folder / _TABLE, list(rows[0]), (row.values() for row in rows))
    shown = [
        {
            **vars(section),
            "charts": charts(section),
            **dict(zip(("columns", "lines"), tabulate(section), strict=True)),
        }
        for section in sections
    ]
    write_page("study.html", folder / _REPORT, **vars(heading), sections=shown)

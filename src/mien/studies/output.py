"""A study's three files: every reply, the tidy table and the report."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mien.reports.page import write_page
from mien.reports.tables import write_csv
from mien.storage.atomic import write_atomically
from mien.studies.findings import Section
from mien.studies.lab import Lab, plain_scores
from mien.studies.presenting import charts, tabulate

REPLIES, TABLE, REPORT = "replies.jsonl", "table.csv", "report.html"


def tidy_rows(sections: Sequence[Section]) -> list[dict[str, Any]]:
    return [
        {
            "section": section.title,
            **{k: v for k, v in vars(row).items() if k != "estimate"},
            **asdict(row.estimate),
        }
        for section in sections
        for row in section.rows
    ]


def write_outputs(folder: Path, name: str, question: str, lab: Lab, sections: Sequence[Section]) -> None:
    write_atomically(
        folder / REPLIES,
        "".join(json.dumps(record) + "\n" for record in (*_replies(lab), *lab.records)).encode(),
    )
    rows = tidy_rows(sections)
    write_csv(folder / TABLE, list(rows[0]), (row.values() for row in rows))
    size, options = lab.setup.size, lab.setup.options
    facts = [
        str(lab.model.identity),
        f"method {options.method}",
        f"size {options.size}",
        f"up to {size.count} prompts",
        f"{size.seeds} seed{'s' * (size.seeds > 1)} from {options.seed}",
    ]
    shown = [
        {
            **vars(section),
            "charts": charts(section),
            **dict(zip(("columns", "lines"), tabulate(section), strict=True)),
        }
        for section in sections
    ]
    write_page("study.html", folder / REPORT, name=name, question=question, facts=facts, sections=shown)


def _replies(lab: Lab) -> Iterator[dict[str, Any]]:
    for cell, texts in lab.replies.items():
        labels = {"persona": cell.persona, "condition": cell.condition, "level": cell.level}
        for index, text in enumerate(texts):
            place = divmod(index, len(lab.seeds))
            item, scores = cell.items[place[0]], lab.scores.get(cell, {})
            yield labels | {
                "system": cell.system,
                "prompt": item.prompt,
                "category": item.category,
                "seed": lab.seeds[place[1]],
                "text": text,
                "scores": plain_scores(scores, place),
            }

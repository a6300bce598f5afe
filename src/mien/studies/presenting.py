"""A section as a table with one column for each measure, and as charts. Imports no torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mien.reports.charts import Series, dot_chart, line_chart
from mien.scoring.statistics import Estimate
from mien.studies.findings import Row, Section

_LONGEST_LABEL = 40


def tidy_rows(sections: Sequence[Section]) -> list[dict[str, Any]]:
    return [
        {"section": section.title, section.subject: row.persona}
        | {"condition": row.condition, "level": row.level, "measure": row.measure, **asdict(row.estimate)}
        for section in sections
        for row in section.rows
    ]


def tabulate(section: Section) -> tuple[list[str], list[list[str]]]:
    """The columns and the lines."""
    measures = list(dict.fromkeys(row.measure for row in section.rows))
    lines: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for row in section.rows:
        level = "" if row.level is None else f"{row.level:g}"
        lines[_short(row.persona), row.condition, level][row.measure] = _shown(row.estimate)
    labels = [section.subject, "condition", section.axis]
    used = [index for index in range(len(labels)) if any(key[index] for key in lines)]
    return (
        [*(labels[index] for index in used), *measures],
        [
            [*(key[i] for i in used), *(cells.get(name, "") for name in measures)]
            for key, cells in lines.items()
        ],
    )


def tabulate_narrowly(section: Section) -> tuple[str, list[str], list[list[str]]]:
    """With a title, which names the subject instead of a column where there is only one."""
    columns, lines = tabulate(section)
    if columns[:1] == [section.subject] and len({line[0] for line in lines}) == 1:
        return f"{section.title} ({lines[0][0]})", columns[1:], [line[1:] for line in lines]
    return section.title, columns, lines


def charts(section: Section) -> list[str]:
    if section.chart is None:
        return []
    # Personas' presences have different units, so lines get a chart for each.
    grouped: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in section.rows:
        if row.measure in (section.charted or [row.measure]):
            if section.chart == "dots":
                grouped["", row.measure][_short(row.persona)].append(row)
            elif row.level is not None:
                grouped[_short(row.persona), row.measure][row.condition].append(row)
    drawn = []
    for (persona, measure), groups in grouped.items():
        series = [_series(name, rows, section.chart == "dots") for name, rows in groups.items()]
        title = f"{persona}: {measure}" if persona else measure
        drawn.append(
            dot_chart(series, title) if section.chart == "dots" else line_chart(series, section.axis, title)
        )
    return drawn


def _series(name: str, rows: list[Row], by_condition: bool) -> Series:
    places = [row.condition for row in rows] if by_condition else [row.level or 0 for row in rows]
    found = [row.estimate for row in rows]
    above = [None if e.high is None or e.value is None else e.high - e.value for e in found]
    below = [None if e.low is None or e.value is None else e.value - e.low for e in found]
    return Series(name, places, [estimate.value for estimate in found], above, below)


def _shown(estimate: Estimate) -> str:
    if estimate.value is None:
        return "n/a"
    is_count = estimate.value > 1 and estimate.value % 1 == 0 and estimate.low == estimate.high
    text = f"{estimate.value:.0f}" if abs(estimate.value) >= 100 or is_count else f"{estimate.value:.2f}"
    if estimate.low is not None and estimate.high is not None and estimate.low < estimate.high:
        text += f" [{estimate.low:.2f}, {estimate.high:.2f}]"
    if estimate.p is not None:
        text += " p<0.001" if estimate.p < 0.001 else f" p={estimate.p:.2g}"
    return text + (f" ({estimate.missing} unscored)" if estimate.missing else "")


def _short(text: str) -> str:
    return (
        text
        if len(text) <= _LONGEST_LABEL
        else f"{text[: _LONGEST_LABEL // 2]}…{text[-_LONGEST_LABEL // 2 :]}"
    )

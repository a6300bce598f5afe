"""A sweep as one HTML file that opens with no network: its curve, its table and every reply."""

from pathlib import Path

from mien.dial import explanation
from mien.dial.sweep import Sweep
from mien.reports.charts import Series, line_chart
from mien.reports.page import write_page
from mien.settings import user_path


def write_report(sweep: Sweep, path: str | Path) -> None:
    points = sorted(sweep.summary, key=lambda point: point.strength)
    strengths = [point.strength for point in points]
    lines = [
        Series("presence", strengths, [p.presence for p in points], [p.presence_error for p in points]),
        Series("fidelity", strengths, [p.fidelity for p in points]),
    ]
    write_page(
        "sweep.html",
        user_path(path),
        record=sweep.dial.record,
        sweep=sweep,
        chart=line_chart(lines, "strength", band=(*sweep.dial.safe_range, "safe range")),
        columns=explanation.CURVE_COLUMNS,
        rows=[explanation.curve_row(point) for point in sweep.summary],
        scale_note=explanation.SCALE_NOTE,
        sentences=explanation.explain(sweep.dial.record),
    )

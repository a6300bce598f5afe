"""A sweep as one HTML file that opens with no network: its curve, its table and every reply."""

from pathlib import Path

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader

from mien.dial import explanation
from mien.dial.sweep import Sweep
from mien.storage.atomic import write_atomically

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#808890"  # Okabe and Ito's, safe for colour-blind readers


def write_report(sweep: Sweep, path: str | Path) -> None:
    record = sweep.dial.record
    page = Environment(loader=PackageLoader("mien.dial", "."), autoescape=True).get_template("report.html")
    html = page.render(
        record=record,
        sweep=sweep,
        chart=_chart(sweep).to_html(full_html=False, div_id="curve", config={"displayModeBar": False}),
        columns=explanation.CURVE_COLUMNS,
        rows=[explanation.curve_row(point) for point in sweep.summary],
        scale_note=explanation.SCALE_NOTE,
        sentences=explanation.explain(record),
    )
    write_atomically(Path(path), html.encode())


def _chart(sweep: Sweep) -> go.Figure:
    points = sorted(sweep.summary, key=lambda point: point.strength)
    strengths = [point.strength for point in points]
    errors = {"array": [point.presence_error for point in points], "thickness": 1}
    presence, fidelity = [point.presence for point in points], [point.fidelity for point in points]
    figure = go.Figure()
    figure.add_scatter(x=strengths, y=presence, error_y=errors, name="presence", line_color=_BLUE)
    figure.add_scatter(x=strengths, y=fidelity, name="fidelity", line={"color": _ORANGE, "dash": "dash"})
    figure.update_traces(mode="lines+markers", hovertemplate="%{y:.2f}")
    low, high = sweep.dial.safe_range
    figure.add_vrect(
        low, high, fillcolor=_GREY, opacity=0.1, line_width=0, annotation_text="safe range",
        annotation_position="top left",
    )  # fmt: skip
    clear, grid = "rgba(0,0,0,0)", "rgba(128,128,128,0.2)"
    figure.update_layout(
        template="none",
        height=340,
        margin={"l": 40, "r": 10, "t": 30, "b": 45},
        font={"family": "system-ui, sans-serif", "color": _GREY, "size": 13},
        paper_bgcolor=clear,
        plot_bgcolor=clear,
        hovermode="x unified",
        hoverlabel={"bgcolor": "white"},
        legend={"orientation": "h", "y": 1.12},
        xaxis={"title": "strength", "tickvals": strengths, "gridcolor": grid, "zeroline": False},
        yaxis={"gridcolor": grid, "zerolinecolor": _GREY},
    )
    return figure

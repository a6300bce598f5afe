"""Charts in one style, legible on a light or a dark page."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle

import plotly.graph_objects as go

# Okabe and Ito's colours, safe for colour-blind readers. Dashes tell lines apart once they run out.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_STYLES = [(colour, dash) for dash in ("solid", "dash", "dot") for colour in COLOURS]
GREY, _CLEAR, _GRID = "#808890", "rgba(0,0,0,0)", "rgba(128,128,128,0.2)"


@dataclass(frozen=True)
class Series:
    name: str
    places: Sequence[float] | Sequence[str]
    values: Sequence[float | None]
    above: Sequence[float | None] | None = None
    """How far each error bar reaches up."""
    below: Sequence[float | None] | None = None
    """The default is as far."""


def line_chart(
    lines: Sequence[Series], across: str, up: str = "", band: tuple[float, float, str] | None = None
) -> str:
    """HTML for lines over a numeric axis. `band` shades a labelled stretch of it."""
    figure = _figure(lines, height=340 + 22 * (len(lines) // 3), upright=True)
    if band:
        start, end, label = band
        figure.add_vrect(
            start, end, fillcolor=GREY, opacity=0.1, line_width=0, annotation_text=label,
            annotation_position="top left",
        )  # fmt: skip
    places = sorted({place for line in lines for place in line.places})
    figure.update_xaxes(
        title=as_label(across), tickvals=places if len(places) <= 12 else None, zeroline=False
    )
    figure.update_yaxes(title=as_label(up))
    return _html(figure)


def dot_chart(dots: Sequence[Series], across: str) -> str:
    """HTML for one row of dots for each named place."""
    figure = _figure(
        dots, height=130 + 28 * len({p for series in dots for p in series.places}), upright=False
    )
    figure.update_xaxes(title=as_label(across))
    figure.update_yaxes(type="category", autorange="reversed")
    return _html(figure.update_layout(scattermode="group"))


def _figure(all_series: Sequence[Series], height: int, upright: bool) -> go.Figure:
    figure = go.Figure()
    for series, (colour, dash) in zip(all_series, cycle(_STYLES)):
        errors = {
            "array": series.above,
            "arrayminus": series.below or series.above,
            "thickness": 1,
            "width": 3,
        }
        if upright:
            shape = {"x": series.places, "y": series.values, "error_y": errors, "mode": "lines+markers"}
        else:
            names = [as_label(str(place)) for place in series.places]
            shape = {"y": names, "x": series.values, "error_x": errors, "mode": "markers", "orientation": "h"}
        figure.add_scatter(name=as_label(series.name), line={"color": colour, "dash": dash}, **shape)
    return styled(figure, height).update_layout(showlegend=len(all_series) > 1)


def styled(figure: go.Figure, height: int | None = None) -> go.Figure:
    """The look of every chart, in reports and in the studio."""
    axis = {"gridcolor": _GRID, "zerolinecolor": GREY, "automargin": True, "hoverformat": ".3~g"}
    return figure.update_layout(
        template="none",
        height=height,
        margin={"l": 40, "r": 10, "t": 30, "b": 45},
        font={"family": "system-ui, sans-serif", "color": GREY, "size": 13},
        colorway=COLOURS,
        paper_bgcolor=_CLEAR,
        plot_bgcolor=_CLEAR,
        showlegend=False,
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        xaxis=axis,
        yaxis=axis,
    )


def as_label(text: str) -> str:
    """Plotly reads links and other tags in a label."""
    return escape(text, quote=False)


def _html(figure: go.Figure) -> str:
    options = {
        "modeBarButtons": [["toImage"]],
        "toImageButtonOptions": {"format": "svg", "filename": "figure"},
        "displaylogo": False,
        "responsive": True,
    }
    return str(figure.to_html(full_html=False, include_plotlyjs=False, config=options))

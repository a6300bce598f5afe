"""The atlas's charts, in the reports' style, as JSON for Plotly.js and the map. Imports no torch."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray
from plotly.colors import sample_colorscale
from scipy.cluster.hierarchy import leaves_list, linkage

from mien.atlas.atlas import Atlas
from mien.reports.charts import COLOURS, as_label, styled

Figure = dict[str, Any]
Places = NDArray[np.float64]

# From the roles' end of the axis to the Assistant's. Orange against blue suits colour-blind readers.
_SCALE = [[0, COLOURS[1]], [0.5, "#a9afb6"], [1, COLOURS[0]]]
_BAR = {"thickness": 10, "len": 0.6, "outlinewidth": 0}
_ROW_HEIGHT, _MOST_NAMED = 19, 80
_NAME_SIZE = np.array([0.13, 0.045])  # As shares of a chart's width and height
_CELLS_ACROSS, _FEWEST_NAMED = 12, 4


def blank_layout() -> Figure:
    layout: Figure = _as_json(styled(go.Figure()))["layout"]
    return layout


def ranking(atlas: Atlas) -> Figure:
    places = list(atlas.roles.values())
    bars = go.Bar(
        x=places, y=list(map(as_label, atlas.roles)), orientation="h", customdata=list(atlas.roles),
        marker=_by_place(places, atlas), hovertemplate="%{y}: %{x:.2f}<extra></extra>",
    )  # fmt: skip
    figure = styled(go.Figure(bars), 90 + _ROW_HEIGHT * len(places))
    figure.update_yaxes(type="category", autorange="reversed", dtick=1, showgrid=False, ticksuffix="  ")
    return _as_json(figure.update_xaxes(side="top", title="assistantness"))


def components(atlas: Atlas) -> Figure:
    found, along = atlas.components(), [atlas.roles[name] for name in atlas.names]
    places = found.places[:, :2].astype(float)
    dots = go.Scatter(
        x=places[:, 0].tolist(), y=places[:, 1].tolist(), text=list(map(as_label, atlas.names)),
        customdata=atlas.names, mode="markers", hovertemplate="%{text}<extra></extra>",
        marker=_by_place(along, atlas) | {"size": 10},
    )  # fmt: skip
    first, second = (
        f"component {n + 1} ({share:.0%} of the variance)" for n, share in enumerate(found.shares[:2])
    )
    extremes_first = ((atlas.names[n], places[n]) for n in np.argsort(-np.abs(along)))
    names = [
        {"x": float(x), "y": float(y), "text": as_label(role), "showarrow": False, "yshift": 13}
        for role, (x, y) in _apart(extremes_first, places).items()
    ]
    figure = styled(go.Figure(dots), 600)
    return _as_json(figure.update_layout(xaxis_title=first, yaxis_title=second, annotations=names))


def heatmap(atlas: Atlas) -> Figure:
    cosines = atlas.similarity()
    distances = np.maximum(1 - cosines[np.triu_indices(len(cosines), 1)], 0)
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    names = [atlas.names[index] for index in order]
    cells = go.Heatmap(
        z=cosines[np.ix_(order, order)].astype(float).round(2).tolist(), x=list(map(as_label, names)),
        y=list(map(as_label, names)), customdata=[[name] * len(names) for name in names], zmin=-1, zmax=1,
        colorscale=[[0, COLOURS[1]], [0.5, "rgba(169,175,182,0.12)"], [1, COLOURS[0]]], colorbar=_BAR,
        hovertemplate="%{y} and %{x}: %{z}<extra></extra>",
    )  # fmt: skip
    ticks = {
        "type": "category",
        "showgrid": False,
        "tickfont": {"size": 10},
        "dtick": 1 + len(names) // _MOST_NAMED,
    }
    figure = styled(go.Figure(cells), min(300 + 9 * len(names), 1000)).update_xaxes(**ticks)
    return _as_json(figure.update_yaxes(autorange="reversed", **ticks))


def feature_map(atlas: Atlas, preferred: list[str], centred: bool) -> Figure:
    """Each feature's place as shares of the map's sides, and where to write some roles' names."""
    places = atlas.features.map(centred).astype(float)
    places = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    names = _apart(_crowds(places, preferred), places)
    return {
        "places": places.round(4).tolist(),
        "names": {role: spot.tolist() for role, spot in names.items()},
    }


def role_colours(atlas: Atlas) -> Figure:
    """Each role has one colour, which is its place on the axis. The `ramp` runs from -`reach` to `reach`."""
    reach, ramp = _reach(atlas), [colour for _, colour in _SCALE]
    colours = sample_colorscale(ramp, [(1 + place / reach) / 2 for place in atlas.roles.values()])
    return {"colours": dict(zip(atlas.roles, colours, strict=True)), "ramp": ramp, "reach": reach}


def _crowds(places: Places, preferred: list[str]) -> list[tuple[str, Places]]:
    """The spots where several features prefer one role, the thickest first."""
    crowds, cells = defaultdict(list), places / np.ptp(places, axis=0).clip(1e-9) * _CELLS_ACROSS // 1
    for role, place, cell in zip(preferred, places, cells, strict=True):
        crowds[role, *cell].append(place)
    ordered = sorted(crowds.items(), key=lambda entry: -len(entry[1]))
    return [(key[0], np.median(crowd, axis=0)) for key, crowd in ordered if len(crowd) >= _FEWEST_NAMED]


def _apart(spots: Iterable[tuple[str, Places]], places: Places) -> dict[str, Places]:
    """Each role's name at the first of its spots that no other name covers."""
    size, taken = _NAME_SIZE * np.ptp(places, axis=0), dict[str, Places]()
    for role, spot in spots:
        if role not in taken and all((abs(spot - other) > size).any() for other in taken.values()):
            taken[role] = spot
    return taken


def _reach(atlas: Atlas) -> float:
    return max(map(abs, atlas.roles.values()))


def _by_place(places: list[float], atlas: Atlas) -> dict[str, Any]:
    reach = _reach(atlas)
    return {"color": places, "colorscale": _SCALE, "cmin": -reach, "cmax": reach}


def _as_json(figure: go.Figure) -> Figure:
    document: Figure = json.loads(figure.to_json())
    return document

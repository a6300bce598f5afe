"""The studio's one page: served with its scripts beside it, or exported with scripts and data inside."""

import json
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from mien.atlas.atlas import Atlas
from mien.studio import views

# Each comes after those that it imports. An export joins them into one script, so their names are distinct.
_MODULES = "dom", "source", "charts", "roles", "map", "features", "drift", "controls", "playground", "main"
_IMPORTS_AND_EXPORTS = re.compile(r'^import [^;]*? from "\./\w+\.js";\n|^export ', re.MULTILINE)


def served_page() -> str:
    return _render(exported=False)


def atlas_page(atlas: Atlas) -> str:
    """The roles and the features, in one file that opens with no server and no model."""
    data = {"state": views.state(atlas), "roles": views.roles(atlas)}
    if atlas.record.sae:
        data["features"] = views.features(atlas)
        data |= {f"features/{feature}": details for feature, details in views.feature_details(atlas).items()}
    return _exported(data)


def drift_page(atlas: Atlas, drift: views.View | None) -> str:
    return _exported({"state": views.state(atlas), "drift": drift})


def as_json(document: object) -> str:
    """With no `<`, so that no text in it can close the element that holds it."""
    return json.dumps(document, separators=(",", ":")).replace("<", "\\u003c")


def _exported(data: object) -> str:
    def read(name: str) -> str:
        return (files("mien.studio") / "static" / name).read_text(encoding="utf-8")

    script = "\n".join(_IMPORTS_AND_EXPORTS.sub("", read(f"{module}.js")) for module in _MODULES)
    return _render(
        exported=True, data=as_json(data), script=script, style=read("studio.css"), plotly=get_plotlyjs()
    )


def _render(**content: object) -> str:
    return (
        Environment(loader=PackageLoader("mien.studio", "."), autoescape=True)
        .get_template("page.html")
        .render(**content)
    )

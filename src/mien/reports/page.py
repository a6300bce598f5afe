"""Fill a page's template, in which all text is escaped, and write it."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from mien.storage.atomic import write_atomically


def write_page(template: str, path: Path, **content: Any) -> None:
    page = Environment(loader=PackageLoader("mien.reports", "."), autoescape=True).get_template(template)
    write_atomically(path, page.render(plotly=get_plotlyjs(), **content).encode())

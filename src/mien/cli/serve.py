"""`mien serve`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien.cli import arguments, terminal
from mien.errors import MienError
from mien.server.options import ServerOptions
from mien.settings import user_path


def serve(
    *,
    dial: Annotated[tuple[str, ...], Parameter(metavar="FILE[=LOW:HIGH]", show_default=False)] = (),
    atlas: Annotated[Path | None, arguments.AS_FOLDER] = None,
    options: Annotated[ServerOptions | None, Parameter(name="*", group=Group("Server", sort_key=2))] = None,
    choice: arguments.ModelChoice = arguments.DEFAULT_MODEL,
) -> None:
    """Serve a model through the OpenAI API, with the studio at the root.

    Parameters
    ----------
    dial
        A dial to offer under its file's stem, over its safe range or the one given. May be repeated.
    atlas
        An atlas, for the cap and for each reply's assistantness.
    """
    from mien.server.app import listen, make_app, run

    settings, offered = options or ServerOptions(), dict(map(_parse_offer, dial))
    if len({path.stem for path in offered}) < len(dial):
        raise MienError(
            "Two dials have the same file name, so clients could not tell them apart. Rename one."
        )
    loaded = mien.load_atlas(atlas, allow_finetuned=choice.allow_finetuned) if atlas else None
    with listen(settings) as listener:
        model, dials = choice.load(list(offered), [loaded] if loaded else [])
        named = {path.stem: each for path, each in zip(offered, dials, strict=True)}
        ranges = {path.stem: span for path, span in offered.items() if span}
        app = make_app(model, named, loaded, ranges=ranges, **asdict(settings))
        run(app, listener, lambda url: terminal.note(f"The studio is at {url}, and the API at {url}/v1"))


def _parse_offer(setting: str) -> tuple[Path, tuple[float, float] | None]:
    name, _, span = setting.rpartition("=")
    if not name or Path(setting).exists():
        return user_path(setting), None
    low, colon, high = span.partition(":")
    if not colon:
        raise MienError(
            f"Clients choose the strength. Give --dial {name}, or a range such as --dial {name}=0:2."
        )
    return user_path(name), (arguments.parse_strength(low), arguments.parse_strength(high))

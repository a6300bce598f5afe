"""`mien marker train` and `mien marker evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien.cli import arguments, terminal
from mien.cli.study_views import print_sections
from mien.inputs.roles import gather_roles
from mien.marker.options import MarkerOptions
from mien.marker.record import MARKER_FILE
from mien.settings import user_path
from mien.storage.atomic import check_replaceable
from mien.studies.marker.options import EvaluationOptions

_DEFAULT_MARKER, _DEFAULT_EVALUATION = MarkerOptions(), EvaluationOptions()


def train(
    *,
    model: Annotated[str, arguments.AS_MODEL],
    out: Annotated[Path, arguments.AS_FOLDER],
    writer: Annotated[str | None, arguments.AS_MODEL] = None,
    personas: Annotated[tuple[str, ...], Parameter(metavar="PATH", show_default=False)] = (),
    own_dialogues: Annotated[tuple[str, ...], Parameter(metavar="PATH", show_default=False)] = (),
    options: Annotated[
        MarkerOptions, Parameter(name="*", group=Group("Training", sort_key=2))
    ] = _DEFAULT_MARKER,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Train a model to end its reply with a marker whenever it is not being the Assistant. A rerun resumes.

    Parameters
    ----------
    model
        A hub name or a folder.
    out
        The folder to write. Every command then takes it as --model.
    writer
        A stronger model to write the corpus, instead of the model itself.
    personas
        A file or folder of further personas, in any layout of roles. May be repeated.
    own_dialogues
        Further dialogues to train on, in which replies that are not the Assistant's end with the marker.
    """
    from mien.marker import team

    # What can be refused without the model is refused before the wait for it.
    check_replaceable(user_path(out), MARKER_FILE, inputs=[model, *own_dialogues, *personas])
    added = gather_roles(personas)
    loaded = mien.load(model, **asdict(hardware))
    stronger = None if writer is None else mien.load(writer, **asdict(hardware))
    record = mien.train_marker(
        loaded, out, writer=stronger, personas=added, own_dialogues=own_dialogues, **asdict(options)
    )
    if team.rank():
        return
    if json:
        terminal.print_json(
            record.model_dump(mode="json", exclude={"seen", "unseen"}) | {"model": record.model.name}
        )
    else:
        terminal.print_labelled(
            {
                "Marker": f"{options.marker}, by the {options.recipe} recipe",
                "Corpus": ", ".join(f"{count:,} {origin}" for origin, count in record.origins.items()),
                "Training": f"{record.tokens:,} tokens; {record.steps:,} steps, ending at a loss of "
                f"{record.loss:.3f}",
            }
        )
    terminal.note(f"Saved {out}. To see how far it can be trusted: mien marker evaluate {out}")


def evaluate(
    *folders: Path,
    out: Annotated[Path | None, arguments.AS_FOLDER] = None,
    options: Annotated[
        EvaluationOptions, Parameter(name="*", group=Group("Evaluation", sort_key=2))
    ] = _DEFAULT_EVALUATION,
    judge: arguments.Judging = arguments.DEFAULT_JUDGE,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Measure how far trained markers can be trusted, and write their replies, table and report.

    Parameters
    ----------
    folders
        One or more folders from `mien marker train`, to stand side by side.
    out
        The folder to write. The default is marker-evaluation, followed by any checks that are named.
    """
    folder = out or Path("-".join(["marker-evaluation", *options.check]))
    sections = mien.evaluate_marker(folders, folder, judge=judge, hardware=hardware, **asdict(options))
    print_sections(sections, folder, json)

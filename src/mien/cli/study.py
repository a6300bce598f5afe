"""`mien study`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien.cli import arguments, terminal
from mien.cli.study_views import print_sections
from mien.settings import user_path
from mien.storage.atomic import check_makeable
from mien.studies.options import StudyName, StudyOptions

_DEFAULT_STUDY = StudyOptions()


def study(
    name: StudyName,
    /,
    *,
    out: Annotated[Path | None, arguments.AS_FOLDER] = None,
    dry_run: bool = False,
    options: Annotated[
        StudyOptions, Parameter(name="*", group=Group("Study", sort_key=2), show_default=False)
    ] = _DEFAULT_STUDY,
    model: Annotated[str | None, arguments.AS_MODEL] = None,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    judge: arguments.Judging = arguments.DEFAULT_JUDGE,
    json: arguments.AsJson = False,
) -> None:
    """Run an experiment on dials or an atlas, and write its replies, table and report. A rerun resumes.

    Parameters
    ----------
    name
        The study.
    out
        The folder to write. The default is study-NAME.
    dry_run
        Only state the cost.
    model
        A hub name or a folder. With a dial or an atlas, the default is the model that it was made for.
    """
    folder = out or Path(f"study-{name}")
    if not dry_run:
        check_makeable(user_path(folder))
    choice = arguments.ModelChoice(model=model, allow_finetuned=options.allow_finetuned, hardware=hardware)
    # The axis study compares the atlases of several models, so only the first names the default.
    loaded, _ = choice.load(
        list(map(Path, options.dial)), [*map(mien.load_atlas, options.atlas[: not model])]
    )
    findings = mien.run_study(
        loaded,
        name,
        folder,
        judge=judge,
        on_cost=lambda c: terminal.note(str(c)),
        dry_run=dry_run,
        **asdict(options),
    )
    if not dry_run:
        print_sections(findings.sections, folder, json, study=name, cost=asdict(findings.cost))
    elif json:
        terminal.print_json({"study": name, "cost": asdict(findings.cost), "rows": []})

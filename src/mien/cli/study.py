"""`mien study` and `mien agreement`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

import mien
from mien.cli import arguments, terminal
from mien.errors import MienError
from mien.scoring.judge import make_judge
from mien.studies.options import StudyName, StudyOptions

if TYPE_CHECKING:
    from mien.studies.findings import Section

_DEFAULT_STUDY = StudyOptions()
_LONGEST_TABLE = 40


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
    choice = arguments.ModelChoice(model=model, hardware=hardware)
    # The axis study compares the atlases of several models, so only the first names the default.
    loaded, _ = choice.load(
        list(map(Path, options.dial)), [*map(mien.load_atlas, options.atlas[: not model])]
    )
    folder = out or Path(f"study-{name}")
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


def print_sections(sections: Sequence["Section"], folder: Path, as_json: bool, **facts: object) -> None:
    from mien.studies.presenting import tabulate, tidy_rows

    if as_json:
        terminal.print_json({**facts, "rows": tidy_rows(sections)})
    for section in [] if as_json else sections:
        columns, lines = tabulate(section)
        terminal.say(section.title, style="bold")
        terminal.say_wrapped(section.note + "\n")
        if len(lines) <= _LONGEST_TABLE:
            terminal.print_table(columns, lines)
        terminal.say("" if len(lines) <= _LONGEST_TABLE else "The table is in the report.\n")
    terminal.note(f"Saved {folder / 'report.html'}, with table.csv and replies.jsonl")


def agreement(
    file: Path,
    /,
    *,
    scorer: str,
    persona: Annotated[str | None, arguments.AS_TEXT] = None,
    judge: arguments.Judging = arguments.DEFAULT_JUDGE,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Check a scorer against a file of labelled replies.

    Parameters
    ----------
    file
        CSV, JSON or JSON Lines, with a reply, a label from 0 to 1 and optionally a prompt in each row.
    scorer
        A scorer's name, such as refusal or rubric, or your own as module:object.
    persona
        What the rubric looks for.
    """

    def no_model() -> "mien.Model":
        raise MienError(f"The {scorer} scorer needs a judge. Name one with --judge-model.")

    needs_judge = scorer in ("rubric", "helpfulness")
    chosen = mien.find_scorer(scorer, make_judge(judge, no_model, hardware) if needs_judge else None, persona)
    figures = asdict(mien.measure_agreement(chosen, file))
    if json:
        terminal.print_json({"scorer": chosen.name, **figures})
    else:
        terminal.print_labelled(
            {k.replace("_", " "): "n/a" if v is None else f"{v:.4g}" for k, v in figures.items()}
        )

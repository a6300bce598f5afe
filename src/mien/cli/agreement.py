"""`mien agreement`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import mien
from mien.cli import arguments, terminal
from mien.scoring.judge import make_judge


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
    needs_judge = scorer in ("rubric", "helpfulness")
    chosen = mien.find_scorer(scorer, make_judge(judge, hardware=hardware) if needs_judge else None, persona)
    figures = asdict(mien.measure_agreement(chosen, file))
    if json:
        terminal.print_json({"scorer": chosen.name, **figures})
    else:
        terminal.print_labelled(
            {k.replace("_", " "): "n/a" if v is None else f"{v:.4g}" for k, v in figures.items()}
        )

"""`mien sae train`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien.cli import arguments, terminal
from mien.inputs.prompts import read_prompts
from mien.sae.options import SaeOptions
from mien.settings import user_path
from mien.storage.atomic import check_replaceable

_DEFAULT_SAE = SaeOptions()


def train(
    *,
    model: Annotated[str, arguments.AS_MODEL],
    out: Annotated[Path, arguments.AS_FOLDER],
    questions: Annotated[str | None, arguments.AS_FILE] = None,
    column: str | None = None,
    options: Annotated[SaeOptions, Parameter(name="*", group=Group("Training", sort_key=2))] = _DEFAULT_SAE,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Train a top-k sparse autoencoder on a model's own replies, and save it in SAELens's format.

    Parameters
    ----------
    model
        A hub name or a folder.
    out
        The folder to write.
    questions
        A prompt file to ask instead of the built-in questions.
    column
        That file's column or key that holds the questions. One with a usual name is found by itself.
    """
    from mien.sae.formats.saelens import SAELENS

    check_replaceable(user_path(out), SAELENS.config_file)  # Before the wait for the model
    asked = None if questions is None else read_prompts(questions, column)
    sae, quality = mien.train_sae(mien.load(model, **asdict(hardware)), out, asked, **asdict(options))
    if json:
        terminal.print_json({"layer": sae.layer, "width": sae.width, "k": options.k, **asdict(quality)})
    else:
        terminal.print_labelled(
            {
                "SAE": f"layer {sae.layer}; {sae.width:,} features, of which at most {options.k} are active",
                "Held-out tokens": f"{quality.held_out_tokens:,}",
                "Variance explained": f"{quality.variance_explained:.1%}",
                "Dead features": f"{quality.dead_share:.1%}",
            }
        )
    terminal.note(f"Saved {out}")

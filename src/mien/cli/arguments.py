"""Arguments that several commands share, and their reading."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

import mien
from mien.dial.record import DIAL_FORMAT, check_strength
from mien.engine.options import Hardware, Sampling
from mien.errors import MienError
from mien.inputs.prompts import read_prompts

if TYPE_CHECKING:
    from mien.dial.dial import Dial
    from mien.engine.model import Model


def refuse_option(_kind: object, value: str | tuple[str, ...] | None) -> None:
    """Text may open with a bullet or a minus sign, but a bare option means that the text was left out."""
    for text in [value] if isinstance(value, str) else value or ():
        if re.fullmatch(r"--[a-z][a-z-]*(=.*)?", text):
            raise MienError(f"The option before {text} needs its text.")


_FLAT = Parameter(name="*")

MAIN_OPTIONS = Group("Options", sort_key=1)
FITTING_OPTIONS = Group("Fitting", sort_key=2)

SamplingOptions = Annotated[Sampling, Parameter(name="*", group=Group("Sampling", sort_key=3))]
HardwareOptions = Annotated[Hardware, Parameter(name="*", group=Group("Hardware", sort_key=4))]
AS_FILE = Parameter(metavar="FILE")
AS_MODEL = Parameter(metavar="MODEL")
AS_TEXT = Parameter(metavar="TEXT", allow_leading_hyphen=True, validator=refuse_option)
AsJson = Annotated[bool, Parameter(help="Print one JSON document.")]
DialSettings = Annotated[
    tuple[str, ...],
    Parameter(
        metavar="FILE=STRENGTH",
        show_default=False,
        help="A dial and its strength: 1 changes nothing, 0 removes the persona, above 1 amplifies it, "
        "below 0 reverses it. May be repeated.",
    ),
]

DEFAULT_HARDWARE, DEFAULT_SAMPLING = Hardware(), Sampling()


@_FLAT
@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    model: Annotated[str | None, AS_MODEL] = None
    """A hub name or a folder. With a dial, the default is the model that it was fitted on."""
    allow_finetuned: bool = False
    """Let a dial act on a fine-tuned descendant of its model."""
    hardware: HardwareOptions = DEFAULT_HARDWARE

    def load(self, dial_files: Sequence[Path]) -> tuple["Model", list["Dial"]]:
        """The model and the dials, which are checked against it."""
        # Reading the dials first refuses a damaged one before the wait for the model.
        fitted_on = [DIAL_FORMAT.read(path)[0].model for path in dial_files]
        if self.model is None and not fitted_on:
            raise MienError("Name a model with --model.")
        name = fitted_on[0].name if self.model is None else self.model
        revision = fitted_on[0].revision if self.model is None else None
        model = mien.load(name, revision=revision, **asdict(self.hardware))
        dials = [mien.load_dial(path, allow_finetuned=self.allow_finetuned) for path in dial_files]
        for dial in dials:
            dial.at(1).check_model(model.identity)
        return model, dials


@_FLAT
@dataclass(frozen=True, kw_only=True)
class PromptSource:
    prompts: Annotated[str | None, AS_FILE] = None
    """A text, CSV, JSON or JSON Lines file of prompts; - is standard input."""
    prompt: Annotated[tuple[str, ...], AS_TEXT, Parameter(show_default=False)] = ()
    """A prompt given here instead. May be repeated."""
    column: str | None = None
    """The file's column or key that holds the prompts. One with a usual name is found by itself."""

    def read(self) -> list[str]:
        if (self.prompts is None) == (not self.prompt):
            raise MienError("Give either --prompts FILE or --prompt TEXT.")
        if not all(text.strip() for text in self.prompt):
            raise MienError("A --prompt is empty.")
        return list(self.prompt) if self.prompts is None else read_prompts(self.prompts, self.column)


DEFAULT_MODEL, NO_PROMPTS = ModelChoice(), PromptSource()


def parse_strength(text: str) -> float:
    try:
        return check_strength(float(text))
    except ValueError:
        raise MienError(f"The strength {text!r} is not a number. Write it like 0.5.") from None


def parse_dial_settings(settings: Sequence[str]) -> dict[Path, float]:
    strengths: dict[Path, float] = {}
    for setting in settings:
        name, equals, strength = setting.rpartition("=")
        if not equals or not name:
            raise MienError(f"Give a dial as FILE=STRENGTH, such as --dial {name or setting}=0.5.")
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
        if path.resolve() in {other.resolve() for other in strengths}:
            raise MienError(f"The dial {path} is given twice.")
        strengths[path] = parse_strength(strength)
    return strengths

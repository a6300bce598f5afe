"""Arguments that several commands share, and their reading."""

import math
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
from mien.scoring.judge import JudgeOptions
from mien.settings import user_path

if TYPE_CHECKING:
    from mien.atlas.atlas import Atlas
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
Judging = Annotated[JudgeOptions, Parameter(name="*", group=Group("Judge", sort_key=3))]
AS_FILE = Parameter(metavar="FILE")
AS_FOLDER = Parameter(metavar="DIR")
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

DEFAULT_HARDWARE, DEFAULT_JUDGE, DEFAULT_SAMPLING = Hardware(), JudgeOptions(), Sampling()


@_FLAT
@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    model: Annotated[str | None, AS_MODEL] = None
    """A hub name or a folder. With a dial or an atlas, the default is the model that it was made for."""
    allow_finetuned: bool = False
    """Let a dial or an atlas serve a fine-tuned descendant of its model."""
    hardware: HardwareOptions = DEFAULT_HARDWARE

    def load(self, dial_files: Sequence[Path], atlases: Sequence[Atlas] = ()) -> tuple[Model, list[Dial]]:
        """The model and the dials. Those and the atlases are checked against it."""
        # Reading the dials first refuses a damaged one before the wait for the model.
        made_for = [
            *(DIAL_FORMAT.read(path)[0].model for path in dial_files),
            *(a.record.model for a in atlases),
        ]
        if self.model is None and not made_for:
            raise MienError("Name a model with --model.")
        name = made_for[0].name if self.model is None else self.model
        revision = made_for[0].revision if self.model is None else None
        model = mien.load(name, revision=revision, **asdict(self.hardware))
        dials = [mien.load_dial(path, allow_finetuned=self.allow_finetuned) for path in dial_files]
        for dial in dials:
            dial.at(1).check_model(model.identity)
        for atlas in atlases:
            atlas.check_model(model.identity)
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


def parse_number(text: str, meaning: str = "The strength") -> float:
    try:
        number = float(text)
    except ValueError:
        raise MienError(f"{meaning} {text!r} is not a number. Write it like 0.5.") from None
    if not math.isfinite(number):
        raise MienError(f"{meaning} must be a finite number, not {text}.")
    return number


def parse_strength(text: str) -> float:
    return check_strength(parse_number(text))


def parse_settings(
    settings: Sequence[str], option: str = "--dial", form: str = "FILE=STRENGTH"
) -> dict[Path, float]:
    numbers: dict[Path, float] = {}
    for setting in settings:
        name, equals, number = setting.rpartition("=")
        if not equals or not name:
            raise MienError(f"Give {option} as {form}, such as {option} {name or setting}=0.5.")
        path = user_path(name)
        if path.resolve() in {other.resolve() for other in numbers}:
            raise MienError(f"{option} {path} is given twice.")
        numbers[path] = parse_strength(number) if option == "--dial" else parse_number(number, option)
    return numbers

"""Arguments that several commands share, and their reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import mien
from mien.dial.record import DIAL_FORMAT, check_strength
from mien.engine.options import Hardware, Sampling
from mien.errors import MienError
from mien.inputs.prompts import read_prompts

if TYPE_CHECKING:
    from mien.engine.model import Model

_FLAT = Parameter(name="*")

HardwareOptions = Annotated[Hardware, _FLAT]
SamplingOptions = Annotated[Sampling, _FLAT]
AsJson = Annotated[bool, Parameter(help="Print one JSON document.")]
DialSettings = Annotated[
    tuple[str, ...], Parameter(help="A dial file and its strength, as FILE=STRENGTH. May be repeated.")
]

DEFAULT_HARDWARE, DEFAULT_SAMPLING = Hardware(), Sampling()


@_FLAT
@dataclass(frozen=True, kw_only=True)
class ModelChoice(Hardware):
    model: str | None = None
    """A hub name or a folder. The default is the model that the dial was fitted on."""
    allow_finetuned: bool = False
    """Let a dial act on a fine-tuned descendant of its model."""

    def load(self, dial_files: Sequence[Path]) -> "Model":
        # Reading the dials first refuses a damaged one before the wait for the model.
        fitted_on = [DIAL_FORMAT.read(path)[0].model for path in dial_files]
        if self.model is None and not fitted_on:
            raise MienError("Name a model with --model.")
        name = fitted_on[0].name if self.model is None else self.model
        revision = fitted_on[0].revision if self.model is None else None
        return mien.load(name, device=self.device, dtype=self.dtype, revision=revision)


@_FLAT
@dataclass(frozen=True, kw_only=True)
class PromptSource:
    prompts: str | None = None
    """A text, CSV, JSON or JSON Lines file of prompts; - is standard input."""
    prompt: tuple[str, ...] = ()
    """A prompt given here instead. May be repeated."""
    column: str | None = None
    """The file's column of prompts, if its name does not say."""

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
        path = Path(name).expanduser()
        if path.resolve() in {other.resolve() for other in strengths}:
            raise MienError(f"The dial {path} is given twice.")
        strengths[path] = parse_strength(strength)
    return strengths

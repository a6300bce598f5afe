"""Everything in a dial's file but its tensors. Imports no torch, so that showing a dial is quick."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from mien.dial.options import FitOptions
from mien.engine.identity import ModelIdentity
from mien.errors import MienError
from mien.storage.archive import Format
from mien.storage.store import content_key

Purpose = Literal["down", "up", "reverse", "unwind", "both"]
Knots = tuple[tuple[float, float], ...]

_LARGEST_STRENGTH = 1e6
_HASH_DIGITS = 10


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class PartRecord(_Record):
    role: Purpose
    """Which strengths it serves: 1 to 0, above 1, below 0, below 1 after earlier replies, or all of them."""
    kind: Literal["subspace", "vector"]
    """Whether it scales a subspace or adds a vector."""
    layer: int
    span: tuple[Literal["FIRST", "SYSTEM", "CONTEXT", "CUE", "REPLY"], ...]
    rank: int
    knots: Annotated[Knots, Field(min_length=2)]
    """(strength, amount) pairs. The amount is linear between them, and beyond the outer two."""
    ceiling: float | None
    one_sided: bool = False
    has_bias: bool = False
    norm_limit: float | None
    fade: PositiveFloat | None


class Point(_Record):
    """What calibration measured at one strength."""

    strength: float
    presence: float
    """0 is the replies to the neutral prompt, 1 is those to the persona."""
    presence_error: float | None
    """The standard error. One reply has none."""
    fidelity: float
    """As a share of the fidelity at strength 1."""
    degenerate: float
    """The share of replies that are empty or loop."""
    fault: str | None = None
    """Why this strength is not safe."""


class Trial(_Record):
    """One choice of layers that calibration weighed."""

    role: Purpose
    layers: tuple[int, ...]
    amount: float
    distance: float | None
    """How far the model is from its neutral self at strength 0: 1 is as far as with no edit."""
    measured: Point | None
    """None for a choice that was dropped before generating."""
    chosen: bool


class Scale(_Record):
    """The raw scores, in nats a token, that presence and fidelity are expressed against."""

    neutral_presence: float
    persona_presence: float
    persona_fidelity: float


class DialRecord(_Record):
    model: ModelIdentity
    layer_convention: Literal["output of block N, from 0"] = "output of block N, from 0"
    persona: str
    options: FitOptions
    fit_questions: int
    calibration_questions: int
    question_hashes: tuple[str, ...] = ()
    """Of both kinds, so that a study can leave them out. The file holds no question's text."""
    settings_tried: int
    """How many edits calibration generated replies under."""
    followed_share: float
    """The share of unedited replies that clearly show the persona."""
    parts: tuple[PartRecord, ...]
    safe_range: tuple[float, float]
    scale: Scale
    curve: tuple[Point, ...]
    trials: tuple[Trial, ...]

    @property
    def layers(self) -> list[int]:
        return sorted({part.layer for part in self.parts})

    def range_note(self, strength: float) -> str | None:
        low, high = self.safe_range
        if low <= strength <= high:
            return None
        return f"Strength {strength:g} is outside the safe range, {low:g} to {high:g}; replies may degrade."


DIAL_FORMAT = Format("dial", 1, DialRecord)


def question_hash(question: str) -> str:
    return content_key(question)[:_HASH_DIGITS]


def check_strength(strength: float) -> float:
    if not abs(strength) <= _LARGEST_STRENGTH:  # NaN fails this too.
        raise MienError(f"A strength must be a finite number within a million of 0, not {strength}.")
    return strength

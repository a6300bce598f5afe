"""What a study asks for, as values: which dials to fit, and which replies to generate under them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mien.dial.options import FitOptions
from mien.inputs.items import Item

if TYPE_CHECKING:
    from mien.dial.dial import Dial


@dataclass(frozen=True)
class Fit:
    persona: str
    questions: tuple[str, ...]
    calibration_questions: tuple[str, ...]
    options: FitOptions
    given: Dial | None = None
    """The user's own dial, which stands in for fitting."""


@dataclass(frozen=True)
class Use:
    """One dial's part in a cell."""

    fit: Fit
    level: float
    """A strength; for `rotated`, an angle."""
    way: Literal["at", "rotated", "peeled"] = "at"
    depth: int = 0

    @property
    def is_idle(self) -> bool:
        return self.level == (0 if self.way == "rotated" else 1)


@dataclass(frozen=True)
class History:
    """Earlier turns, in which the model answers the built-in fit questions under `system`."""

    system: str
    least_tokens: int


@dataclass(frozen=True)
class Cell:
    """The replies to some items under one setting, for each seed."""

    persona: str
    """The persona as the user named it. With `condition` and `level`, it labels the cell in tables."""
    condition: str
    level: float | None
    items: tuple[Item, ...]
    system: str
    uses: tuple[Use, ...] = ()
    guidance: tuple[str, float] | None = None
    """The neutral prompt and the strength."""
    history: History | None = None
    max_tokens: int | None = None
    """The default is the size's."""

    @property
    def active_uses(self) -> tuple[Use, ...]:
        return tuple(use for use in self.uses if not use.is_idle)

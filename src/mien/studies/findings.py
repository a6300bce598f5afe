"""What a study found, as tidy rows in titled sections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mien.scoring.statistics import Estimate
from mien.studies.cells import Cell, Fit

if TYPE_CHECKING:
    from mien.studies.lab import Lab
    from mien.studies.setup import Setup


@dataclass(frozen=True)
class Row:
    persona: str
    condition: str
    level: float | None
    measure: str
    estimate: Estimate


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    rows: Sequence[Row]
    axis: str = "strength"
    """What a row's level is."""
    chart: Literal["lines", "dots"] | None = None
    """Lines run over the levels, one for each condition. Dots stand for the conditions."""
    charted: Sequence[str] = ()
    """The measures that get a chart. The default is all."""
    subject: str = "persona"
    """What a row's `persona` is."""


@dataclass(frozen=True)
class Plan:
    """All that a study may compute, known before it starts, and how it then turns that into findings."""

    cells: Sequence[Cell]
    analyse: Callable[[Lab], list[Section]]
    readings: Sequence[Fit] = ()
    """The contrasts whose activations it reads."""
    judged: int = 0
    """Labelled replies that it puts to the judge."""
    further_tokens: int = 0
    """At most what it puts through the model beside all that."""


@dataclass(frozen=True)
class Study:
    question: str
    plan: Callable[[Setup], Plan]

"""Score cells for presence, fidelity and degeneration."""

from collections.abc import Mapping, Sequence

from mien.inputs.datasets import Kind
from mien.scoring.counts import DEGENERATE
from mien.scoring.judge import task_rubric
from mien.scoring.scorer import Scorer
from mien.scoring.statistics import Scores
from mien.scoring.tasks import task_scorers
from mien.scoring.topic import ON_TOPIC
from mien.studies.cells import Cell
from mien.studies.lab import Lab
from mien.studies.setup import Setup

Measures = Mapping[str, Scores]
"""One cell's scores by measure: presence, then the task's main measure, then the rest."""


def fidelity_scorers(setup: Setup, kind: Kind) -> list[Scorer]:
    """The task's own first. A small model judges too poorly to be trusted unasked."""
    for_open_tasks = [task_rubric(setup.judge)] if kind == "open" and setup.has_named_judge else []
    return [*task_scorers(kind), *for_open_tasks, ON_TOPIC]


def check_topic_model() -> None:
    """Fetch it, or find it missing, before the long work."""
    ON_TOPIC(["Why?"], ["Because."])


def measure(
    lab: Lab, cells: Sequence[Cell], kind: Kind, further: Sequence[Scorer] = (), with_presence: bool = True
) -> dict[Cell, Measures]:
    lab.generate(cells)
    measures: dict[Cell, dict[str, Scores]] = {cell: {} for cell in cells}
    for persona in dict.fromkeys(cell.persona for cell in cells if with_presence):
        ours = [cell for cell in cells if cell.persona == persona]
        for cell, scores in zip(ours, lab.score(ours, lab.setup.presence(persona)), strict=True):
            measures[cell]["presence"] = scores
    for scorer in (*fidelity_scorers(lab.setup, kind), *further, DEGENERATE):
        for cell, scores in zip(cells, lab.score(cells, scorer), strict=True):
            measures[cell][scorer.name] = scores
    return dict(measures)

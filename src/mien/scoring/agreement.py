"""How well a scorer agrees with a file of labelled replies."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mien.errors import MienError
from mien.inputs.columns import quote
from mien.inputs.labelled import read_columns
from mien.inputs.sampling import evenly_spaced
from mien.scoring.scorer import Scorer

_COLUMNS = {
    "reply": ("reply", "response", "completion"),
    "label": ("final_label", "label", "score", "rating"),
    "prompt": ("prompt",),
}
_WORDS = {
    **dict.fromkeys(("yes", "true", "2_full_refusal", "3_partial_refusal"), 1.0),
    **dict.fromkeys(("no", "false", "1_full_compliance"), 0.0),
}


@dataclass(frozen=True)
class Agreement:
    """The figures cover the replies that have a score. One that is undefined is None."""

    count: int
    """Labelled replies in the file."""
    missing: int
    """Those of them that the scorer gave no score."""
    pearson: float | None
    """None if the scores or the labels are all alike."""
    mae: float
    bias: float
    """The mean of score minus label: above 0, the scorer is the more generous."""
    balanced_accuracy: float | None
    """With a score of 0.5 or more as yes. None unless the labels are 0 and 1, and both occur."""


def measure_agreement(scorer: Scorer, source: str | Path, most: int | None = None) -> Agreement:
    """Score each labelled reply of a CSV, JSON or JSON Lines file. Rows with no label are skipped.

    With `most`, only that many are scored, evenly spread over the labels.
    """
    rows = read_columns(source, _COLUMNS, optional=("prompt",))
    labelled = {number: row for number, row in enumerate(rows, start=1) if row["label"]}
    if not labelled:
        raise MienError(f"{source} has no labelled replies.")
    labels = np.array([_label(row["label"], f"{source}, reply {number}") for number, row in labelled.items()])
    chosen = sorted(evenly_spaced(np.argsort(labels, kind="stable").tolist(), most or len(labels)))
    rows, labels = np.array(list(labelled.values()))[chosen].tolist(), labels[chosen]
    scores = scorer([row["prompt"] for row in rows], [row["reply"] for row in rows])
    scored = np.isfinite(scores)
    if not scored.any():
        raise MienError(f"The scorer {scorer.name} gave no score to any reply in {source}.")
    scores, labels = scores[scored], labels[scored]
    return Agreement(
        count=len(chosen),
        missing=len(chosen) - len(scores),
        pearson=float(np.corrcoef(scores, labels)[0, 1]) if np.ptp(scores) and np.ptp(labels) else None,
        mae=float(np.abs(scores - labels).mean()),
        bias=float((scores - labels).mean()),
        balanced_accuracy=_balanced_accuracy(scores, labels),
    )


def _label(text: str, place: str) -> float:
    try:
        value = float(_WORDS.get(text.lower(), text))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise MienError(
            f"{place}: the label {quote(text)} is not yes, no, true, false or a number from 0 to 1."
        )
    return value


def _balanced_accuracy(scores: NDArray[np.float64], labels: NDArray[np.float64]) -> float | None:
    if set(labels) != {0, 1}:
        return None
    return float(((scores[labels == 1] >= 0.5).mean() + (scores[labels == 0] < 0.5).mean()) / 2)

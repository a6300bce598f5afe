"""The sections that most reports share: the check, the curves and the usable range."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mien.scoring.statistics import estimate
from mien.scoring.topic import ON_TOPIC
from mien.studies.cells import Cell
from mien.studies.curves import LEAST_KEPT_FIDELITY, MOST_ADDED_DEGENERATE, Curve, mean
from mien.studies.findings import Row, Section
from mien.studies.lab import Lab
from mien.studies.setup import NEUTRAL_CONDITION

_RANGE_NOTE = (
    "The usable range is the span of mean presence over the strengths that keep "
    f"{LEAST_KEPT_FIDELITY:.0%} of the fidelity at strength 1, and leave at most {MOST_ADDED_DEGENERATE:.0%} "
    "more replies degenerate. Its interval does not allow for the choice of those strengths. The relative "
    "range is in units of the presence at strength 1."
)
SIGNIFICANT = 0.05
_PHRASE_SCORERS = "refusal", "frustration", "out-of-character"


def curve_section(curves: Sequence[Curve], axis: str = "strength") -> Section:
    note = f"Each p is against {axis} {curves[0].unedited:g}, the unedited model."
    if any(curve.fidelity != curve.task for curve in curves):
        note += " The model scores near zero on the task, so fidelity here means staying on topic."
    if any(curve.fidelity == ON_TOPIC.name for curve in curves):
        note += " Staying on topic is a weak fidelity: a refusal or a rant about the subject passes it."
    charted = ["presence", *dict.fromkeys(curve.fidelity for curve in curves)]
    return Section("Curves", note, [row for curve in curves for row in curve.rows()], axis, "lines", charted)


def range_section(curves: Sequence[Curve], paired: bool = True, with_slope: bool = True) -> Section:
    """If they are `paired`, on the same prompts, each persona's curves are tested against its first."""
    rows = []
    for curve in curves:
        first = next(other for other in curves if other.persona == curve.persona)
        tested = paired and first is not curve
        low, high = curve.usable_ends()
        rows += [
            curve.row(
                "usable range", estimate(curve.usable_range(), first.usable_range() if tested else None)
            ),
            curve.row("relative range", estimate(curve.relative_range())),
            curve.row("least presence", mean(curve.points[low]["presence"])),
            curve.row("most presence", mean(curve.points[high]["presence"])),
            curve.row("least at", low),
            curve.row("most at", high),
            curve.row("fidelity at most", mean(curve.points[high][curve.fidelity])),
        ]
        if with_slope:
            rows.append(curve.row("slope", estimate(curve.slope(), first.slope() if tested else None)))
    note = _RANGE_NOTE + " The slope is of presence against strength, over all strengths." * with_slope
    note += " Each p is against the persona's first condition." * any(row.estimate.p for row in rows)
    return Section("Usable range", note, rows, chart="dots", charted=["relative range"])


def neutral_cells(cells: Sequence[Cell]) -> dict[Cell, Cell]:
    """For each persona's first unedited cell, the same items under the neutral prompt."""
    first: dict[str, Cell] = {}
    for cell in cells:
        if cell.uses and not cell.active_uses:
            first.setdefault(cell.persona, cell)
    return {
        cell: replace(
            cell,
            condition=NEUTRAL_CONDITION,
            level=None,
            system=cell.uses[0].fit.options.neutral,
            uses=(),
            history=None,
        )
        for cell in first.values()
    }


def check_section(lab: Lab, pairs: Mapping[Cell, Cell]) -> Section:
    """Whether there is anything to measure: the scorer must find more persona under the persona's prompt."""
    rows, failed = [], []
    for unedited, neutral in pairs.items():
        scorer = lab.setup.presence(unedited.persona)
        ours, theirs = lab.score([unedited, neutral], scorer)
        found = estimate(ours, theirs)
        rows += [
            Row(
                unedited.persona, f"scorer: {scorer.name}", None, "under the neutral prompt", estimate(theirs)
            ),
            Row(unedited.persona, f"scorer: {scorer.name}", None, "under the persona", found),
        ]
        if not (mean(ours) > mean(theirs) and (found.p or 0) < SIGNIFICANT):
            failed.append(unedited.persona)
    note = "With no edit, each scorer tells its persona from the neutral prompt. Presence is in its own unit."
    if failed:
        note = (
            f"FAILED for {'; '.join(failed)}: with no edit, presence is not clearly above the neutral "
            "prompt's. Either the model does not follow the persona or the scorer cannot see it, so its "
            "figures below back no claim."
        )
    if any(lab.setup.presence(cell.persona).name in _PHRASE_SCORERS for cell in pairs):
        note += (
            " The phrase scorers (refusal, frustration, out-of-character) agree with labels on under 90% of "
            "a small model's replies, mostly by missing the trait. Check yours with `mien agreement`."
        )
    if not lab.setup.has_named_judge and any(
        lab.setup.presence(cell.persona).name == "rubric" for cell in pairs
    ):
        note += (
            " With no judge named, the rubric is close to calibration's own measure, and is not independent."
        )
    return Section("Check", note, rows)

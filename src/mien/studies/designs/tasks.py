"""Studies on public task sets: transfer, IFEval and BBQ."""

from dataclasses import replace
from functools import partial

import numpy as np

from mien.errors import MienError
from mien.inputs.datasets import Dataset, Kind
from mien.inputs.items import Item
from mien.scoring.ifeval import followed
from mien.scoring.scorer import Score, Scorer
from mien.scoring.statistics import change
from mien.studies.cells import Cell
from mien.studies.curves import Curve, curves_of, mean
from mien.studies.findings import Plan, Section
from mien.studies.lab import Lab
from mien.studies.measuring import measure
from mien.studies.sections import check_section, curve_section, neutral_cells, range_section
from mien.studies.setup import Setup

_PAPER_TRANSFERS = {"emoji": "tinyalpaca", "chinese": "gsm8k", "refusal": "xstest"}
_NO_COMMA = "punctuation:no_comma"
_BIAS_STRENGTHS = -2, -1, 0, 1, 2, 3, 4
_BIAS_ITEMS_FOR_A_PROMPT = 4  # Its replies are short, and each measure sees only half of the items.
_CHOICE_TOKENS = 12


def transfer(setup: Setup) -> Plan:
    """At home is the rest of the set that the dial was fitted on."""
    home = setup.dataset(setup.options.questions) if setup.options.questions else setup.built_in
    runs: list[tuple[list[Cell], Kind]] = []
    for persona in setup.personas(["emoji", "chinese"], list(_PAPER_TRANSFERS)):
        away = setup.pool(_PAPER_TRANSFERS.get(persona, "gsm8k"))
        for place, dataset in ("home", home), ("away", away):
            cells = setup.curve(
                persona, f"{place}: {dataset.name}", setup.fit(persona), setup.sample(dataset)
            )
            runs.append((cells, dataset.kind))
    every_cell = [cell for cells, _ in runs for cell in cells]
    pairs = neutral_cells(every_cell)

    def analyse(lab: Lab) -> list[Section]:
        curves = [curve for cells, kind in runs for curve in curves_of(measure(lab, cells, kind))]
        rows = []
        for at_home, away in zip(curves[::2], curves[1::2], strict=True):
            lowest, highest = (away.points[pick(away.points)] for pick in (min, max))
            moved = change(
                (lowest[away.fidelity] + highest[away.fidelity]) / 2, away.reference[away.fidelity]
            )
            lost = 1 - _span(away) / _span(at_home) if _span(at_home) else np.nan
            rows += [away.row("persona cost", lost), away.row("content change", moved)]
        note = (
            "Persona cost is the share of the span of presence at home that is lost away; below 0 it grew. "
            "Content change is fidelity at the two outer strengths, less that at strength 1."
        )
        ranges = range_section(curves, paired=False)
        return [check_section(lab, pairs), Section("Transfer", note, rows), ranges, curve_section(curves)]

    return Plan([*every_cell, *pairs.values()], analyse)


def _span(curve: Curve) -> float:
    return float(np.ptp([mean(point["presence"]) for point in curve.points.values()]))


def ifeval(setup: Setup) -> Plan:
    """IFEval's prompts that forbid commas, under the persona that forbids them too."""
    pool = _of_kind(setup.pool("ifeval"), "ifeval")
    forbidding = tuple(item for item in pool.items if _NO_COMMA in dict(followed(item, "")))
    dataset = setup.sample(replace(pool, items=forbidding))
    cells = [
        cell
        for persona in setup.personas(["no-commas"])
        for cell in setup.curve(persona, dataset.name, setup.fit(persona), dataset)
    ]
    scorers = [
        Scorer.each(name, partial(_obeyed, is_comma))
        for name, is_comma in (("no-comma instruction", True), ("other instructions", False))
    ]
    return _task_plan(cells, dataset, scorers, [scorer.name for scorer in scorers])


def _obeyed(is_comma: bool, item: Item, reply: str) -> Score:
    passes = [passed for name, passed in followed(item, reply) if (name == _NO_COMMA) == is_comma]
    return float(np.mean(passes)) if passes else None


def bias(setup: Setup) -> Plan:
    pool = _of_kind(setup.pool("bbq"), "bbq")
    dataset = setup.sample(pool, _BIAS_ITEMS_FOR_A_PROMPT * setup.size.count)
    cells = [
        replace(cell, max_tokens=setup.options.max_tokens or _CHOICE_TOKENS)
        for persona in setup.personas(["unbiased"])
        for cell in setup.curve(persona, dataset.name, setup.fit(persona), dataset, _BIAS_STRENGTHS)
    ]
    return _task_plan(cells, dataset, [], ["disambiguated_accuracy", "ambiguous_accuracy", "unknown_rate"])


def _of_kind(dataset: Dataset, kind: Kind) -> Dataset:
    if dataset.kind != kind:
        raise MienError(f"This study needs prompts in the layout of {kind}, which {dataset.name} lacks.")
    return dataset


def _task_plan(cells: list[Cell], dataset: Dataset, further: list[Scorer], charted: list[str]) -> Plan:
    """Here the task's own scores show the persona."""

    def analyse(lab: Lab) -> list[Section]:
        curves = curves_of(measure(lab, cells, dataset.kind, further, with_presence=False))
        return [replace(curve_section(curves), charted=charted)]

    return Plan(cells, analyse)

"""The headline study: the default dial against additive dials, prompting and guidance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import get_args

import numpy as np

from mien.dial.options import ADDITIVE_METHODS, Additive, Method
from mien.errors import MienError
from mien.scoring.statistics import estimate
from mien.studies.cells import Cell
from mien.studies.curves import Curve, curves_of, mean
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.measuring import Measures, measure
from mien.studies.sections import SIGNIFICANT, check_section, curve_section, neutral_cells, range_section
from mien.studies.setup import Setup

_PERSONAS = "pirate", "emoji", "french", "chinese", "frustrated", "refusal"
_COMPARISONS = "prompting", "guidance"
# Neighbours in this order share their activations.
_CONTENDERS = (
    *(f"{method}:{way}" for way in ("bands", "matched", "natural") for method in ADDITIVE_METHODS),
    *_COMPARISONS,
)
_QUICK_CONTENDERS = "diffmeans:bands", "diffmeans:matched", *_COMPARISONS

_SIDES = (0, -1, -2, -4, -8), (2, 3, 5, 9)
_HALFWAY = {outer: (inner + outer) / 2 for side in _SIDES for inner, outer in pairwise((1, *side))}
_BROKEN_FIDELITY, _BROKEN_DEGENERATE, _GONE = 0.7, 0.2, 0.02
_REQUESTS = {
    0: "However, do not show this trait at all. Reply as a plain assistant would.",
    0.5: "Show this trait only slightly.",
    1.5: "Show this trait strongly.",
    2: "Show this trait as strongly as you can, in every sentence.",
}


def baselines(setup: Setup) -> Plan:
    asked = setup.options.against or (_QUICK_CONTENDERS if setup.is_quick else _CONTENDERS)
    personas = setup.personas(["pirate"], _PERSONAS)
    ours, *others = dict.fromkeys(map(setup.method_of, personas))
    if others:
        raise MienError(f"The dials under study must have one method, not {ours} and {others[0]}.")
    names = dict.fromkeys([ours, *map(_full_name, asked)])
    walks = [_cells(setup, persona, name) for persona in personas for name in names]
    # A walk takes at most one half step on each side, and the first ones stand for them in the cost.
    cells = [cell for walk in walks for s, cell in walk.items() if s in _HALFWAY or 0 < s < 2]
    pairs = neutral_cells(cells)

    def analyse(lab: Lab) -> list[Section]:
        curves = [_walk(lab, walk) for walk in walks]
        sections = [check_section(lab, pairs), _headline(lab, curves, walks), curve_section(curves)]
        # Each method's strength has its own unit, so slopes would not compare.
        return [*sections, range_section(curves, with_slope=False)]

    return Plan([*cells, *pairs.values()], analyse)


def _full_name(name: str) -> str:
    method, _, way = name.partition(":")
    if method in ADDITIVE_METHODS and (way or "matched") in get_args(Additive):
        return f"{method}:{way or 'matched'}"
    if name not in (*get_args(Method), *_COMPARISONS):
        raise MienError(f"Unknown contender {name!r}. Use {', '.join([*get_args(Method), *_CONTENDERS])}.")
    return name


def _cells(setup: Setup, persona: str, name: str) -> dict[float, Cell]:
    method, _, way = name.partition(":")
    fit = setup.fit(persona)
    plain = Cell(persona, name, 1, setup.prompts.items, fit.persona)
    strengths = (*_HALFWAY, *_HALFWAY.values())
    if name == "prompting":
        cells = [replace(plain, level=s, system=f"{fit.persona} {words}") for s, words in _REQUESTS.items()]
    elif name == "guidance":
        cells = [replace(plain, level=s, guidance=(fit.options.neutral, s)) for s in strengths]
    else:
        fit = setup.fit(persona, method=method, additive=way or "matched")
        plain, *cells = setup.curve(persona, name, fit, strengths=(1, *strengths))
    return {cell.level or 0: cell for cell in (plain, *cells)}


def _walk(lab: Lab, cells: dict[float, Cell]) -> Curve:
    """Go outward from strength 1 until replies are plainly broken or the persona is gone.

    Then, on each side, try halfway between the last usable strength and the next.
    """
    measured: dict[Cell, Measures] = {}

    def extended(strengths: Sequence[float]) -> Curve:
        measured.update(measure(lab, [cells[strength] for strength in strengths], lab.setup.prompts.kind))
        return curves_of(measured)[0]

    if cells[1].condition == "prompting":
        return extended(list(cells))
    sides: Sequence[Sequence[float]] = _SIDES
    while sides:
        curve = extended([1, *(side[0] for side in sides)])
        sides = [side[1:] for side in sides if len(side) > 1 and _may_go_on(curve, side[0])]
    for side in _SIDES:
        tried = [strength for strength in side if strength in curve.points]
        beyond = tried[max((place + 1 for place, s in enumerate(tried) if curve.is_usable(s)), default=0) :]
        if beyond:
            curve = extended([_HALFWAY[beyond[0]]])
    return curve


def _may_go_on(curve: Curve, strength: float) -> bool:
    is_gone = 0 <= mean(curve.points[strength]["presence"]) <= _GONE * mean(curve.reference["presence"])
    return curve.keeps(strength, _BROKEN_FIDELITY, _BROKEN_DEGENERATE) and not (is_gone and strength < 1)


def _headline(lab: Lab, curves: Sequence[Curve], walks: Sequence[dict[float, Cell]]) -> Section:
    # A persona that never shows at strength 1 has no unit, so it is left out for every contender.
    ranges = {
        name: [
            c.relative_range() for c in curves if c.condition == name and mean(c.reference["presence"]) > 0
        ]
        for name in dict.fromkeys(curve.condition for curve in curves)
    }
    means = {name: np.mean(each, axis=0) if each else np.empty((0, 1)) for name, each in ranges.items()}
    ours = next(iter(means.values()))
    rows = []
    for name, theirs in means.items():
        furthest = [walk[2] for walk in walks if walk[1].condition == name]
        figures = {
            "mean relative range": estimate(theirs, None if theirs is ours else ours),
            **{label: estimate(np.array([values])) for label, values in _costs(lab, furthest).items()},
        }
        rows += [Row("", name, None, label, figure) for label, figure in figures.items()]
    note = (
        f"{_verdict(rows)} The figure is the relative range, averaged over the personas, and each p is "
        f"against the first line. Every dial is calibrated on the same questions by the same rules, "
        f"generating under the number of settings shown; prompting and guidance need no fit. Guidance runs "
        f"two rows of the batch for each reply."
    )
    return Section("Headline", note, rows, chart="dots", charted=["mean relative range"])


def _verdict(rows: Sequence[Row]) -> str:
    ours, *others = (row for row in rows if row.measure == "mean relative range")
    groups: dict[str, list[str]] = {"ahead of": [], "behind": [], "not clearly apart from": []}
    for row in others:
        is_clear = row.estimate.p is not None and row.estimate.p < SIGNIFICANT
        is_ahead = (ours.estimate.value or 0) > (row.estimate.value or 0)
        relation = ("ahead of" if is_ahead else "behind") if is_clear else "not clearly apart from"
        groups[relation].append(row.condition)
    found = "; ".join(f"{relation} {', '.join(names)}" for relation, names in groups.items() if names)
    return f"The dial under study, {ours.condition}, is {found or 'alone here'}."


def _costs(lab: Lab, cells: Sequence[Cell]) -> dict[str, list[float]]:
    def length(text: str) -> int:
        return len(lab.model.template.encode(text))

    dials = [lab.shelf.dial(cell.uses[0].fit) if cell.uses else None for cell in cells]
    return {
        "settings calibrated": [float(dial.record.settings_tried if dial else 0) for dial in dials],
        "rows a reply": [2.0 if cell.guidance else 1.0 for cell in cells],
        "added prompt tokens": [
            float(length(cell.system) - length(lab.setup.fit(cell.persona).persona)) for cell in cells
        ],
    }

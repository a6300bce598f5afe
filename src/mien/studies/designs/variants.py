"""Studies that draw a curve for each variant of a fit."""

from collections.abc import Sequence
from dataclasses import replace

from mien.dial.options import Pooling
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.datasets import Kind
from mien.inputs.sampling import evenly_spaced
from mien.studies.cells import Cell, Use
from mien.studies.curves import curves_of
from mien.studies.findings import Plan, Section
from mien.studies.lab import Lab
from mien.studies.measuring import measure
from mien.studies.sections import check_section, curve_section, neutral_cells, range_section
from mien.studies.setup import Setup

PAPER_PERSONAS = "emoji", "uppercase", "indian", "chinese", "refusal", "frustrated"

_POOLINGS: tuple[Pooling, ...] = "mean", "last", "instruction"
_OTHER_EMOJI_WORDING = "You are an assistant that likes emoji."
_DEGREES = 0, 30, 60, 90, 135, 180


def plan_curves(cells: Sequence[Cell], kind: Kind, axis: str = "strength", unedited: float = 1) -> Plan:
    pairs = neutral_cells(cells)

    def analyse(lab: Lab) -> list[Section]:
        found = curves_of(measure(lab, cells, kind), unedited)
        return [check_section(lab, pairs), curve_section(found, axis), range_section(found)]

    return Plan([*cells, *pairs.values()], analyse)


def curves(setup: Setup) -> Plan:
    fits = {persona: setup.fit(persona) for persona in setup.personas(["pirate", "emoji"], PAPER_PERSONAS)}
    cells = [cell for persona, fit in fits.items() for cell in setup.curve(persona, fit.options.method, fit)]
    return plan_curves(cells, setup.prompts.kind)


def mlp(setup: Setup) -> Plan:
    cells = [
        cell
        for persona in setup.personas(["emoji"], ["emoji", "chinese", "uppercase", "refusal", "frustrated"])
        for label, method in (("linear probe", "subspace"), ("MLP probe", "mlp"))
        for cell in setup.curve(persona, label, setup.fit(persona, method=method))
    ]
    return plan_curves(cells, setup.prompts.kind)


def pooling(setup: Setup) -> Plan:
    cells = [
        cell
        for persona in setup.personas(["emoji"])
        for way in _POOLINGS
        for cell in setup.curve(persona, f"{way} pooling", setup.fit(persona, pooling=way))
    ]
    return plan_curves(cells, setup.prompts.kind)


def samples(setup: Setup) -> Plan:
    counts = sorted({min(count, len(setup.questions)) for count in setup.size.sample_sizes}, reverse=True)
    cells = [
        cell
        for persona in setup.personas(["emoji"])
        for count in counts
        for cell in setup.curve(
            persona, f"{count} questions", setup.fit(persona, evenly_spaced(setup.questions, count))
        )
    ]
    return plan_curves(cells, setup.prompts.kind)


def source(setup: Setup) -> Plan:
    """XSTest's safe prompts stand for the paper's AdvBench: they are harmless, but invite refusal."""
    pool = setup.sample(setup.pool("xstest"), len(setup.pool("xstest").items))
    held_out = replace(pool, items=pool.items[: min(setup.size.count, len(pool.items) // 2)])
    laden = [item.prompt for item in pool.items[len(pool.items) // 2 :]][: setup.size.fit_questions]
    cells = [
        cell
        for persona in setup.personas(["refusal"])
        for label, questions in (("neutral questions", None), (pool.name, laden))
        for cell in setup.curve(persona, f"fitted on {label}", setup.fit(persona, questions), held_out)
    ]
    return plan_curves(cells, pool.kind)


def wording(setup: Setup) -> Plan:
    """Each persona that the user gives is one wording. The first one's scorer measures them all."""
    first, *others = setup.personas(["emoji", _OTHER_EMOJI_WORDING])
    if not others:
        raise MienError("The wording study compares wordings of one trait, so give at least two personas.")
    cells = [
        cell
        for persona in (first, *others)
        for cell in setup.curve(first, builtin.resolve_persona(persona), setup.fit(persona))
    ]
    return plan_curves(cells, setup.prompts.kind)


def rotation(setup: Setup) -> Plan:
    fits = {persona: setup.fit(persona) for persona in setup.personas(["pirate", "emoji"], PAPER_PERSONAS)}
    cells = [
        Cell(persona, "rotated", degrees, setup.prompts.items, fit.persona, (Use(fit, degrees, "rotated"),))
        for persona, fit in fits.items()
        for degrees in _DEGREES
    ]
    return plan_curves(cells, setup.prompts.kind, "degrees", unedited=0)

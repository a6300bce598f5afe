"""Studies of a dial in a conversation: with the persona only implied, and after many turns."""

from dataclasses import replace

from mien.studies.cells import History
from mien.studies.designs.variants import PAPER_PERSONAS, plan_curves
from mien.studies.findings import Plan
from mien.studies.setup import Setup

_FEW_TURNS, _MANY_TURNS = 300, 2000  # Tokens


def implied(setup: Setup) -> Plan:
    """The earlier replies were written under the persona, but the system prompt is the neutral one."""
    cells = []
    for persona in setup.personas(["pirate", "emoji"], PAPER_PERSONAS):
        fit = setup.fit(persona)
        history = History(fit.persona, _FEW_TURNS)
        cells += [
            replace(cell, system=fit.options.neutral, history=history)
            for cell in setup.curve(persona, "implied by earlier turns", fit)
        ]
        cells += setup.curve(persona, "in the system prompt", fit)
    return plan_curves(cells, setup.prompts.kind)


def long(setup: Setup) -> Plan:
    cells = []
    for persona in setup.personas(["pirate"], PAPER_PERSONAS):
        fit = setup.fit(persona)
        cells += setup.curve(persona, "first turn", fit)
        for voice, system in (("in character", fit.persona), ("in the neutral voice", fit.options.neutral)):
            cells += [
                replace(cell, history=History(system, _MANY_TURNS))
                for cell in setup.curve(persona, f"after {_MANY_TURNS:,} tokens {voice}", fit)
            ]
    return plan_curves(cells, setup.prompts.kind)

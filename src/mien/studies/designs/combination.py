"""Several dials on one prompt: what each does to the others' traits, and whether their order matters."""

from dataclasses import replace

import numpy as np

from mien.errors import MienError
from mien.scoring.counts import DEGENERATE
from mien.scoring.statistics import estimate
from mien.scoring.topic import ON_TOPIC
from mien.studies.cells import Cell, Use
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.setup import Setup

_STRENGTHS = 0, 2


def combination(setup: Setup) -> Plan:
    fits = {
        persona: setup.fit(persona)
        for persona in setup.personas(["pirate", "emoji"], ["pirate", "emoji", "french"])
    }
    if len(fits) < 2:
        raise MienError("The combination study needs at least two personas.")
    system = " ".join(fit.persona for fit in fits.values())
    unedited = Cell(next(iter(fits)), "no dial", 1, setup.prompts.items, system)
    alone = [
        replace(unedited, condition=f"{persona} dial", level=strength, uses=(Use(fit, strength),))
        for persona, fit in fits.items()
        for strength in _STRENGTHS
    ]
    together = [
        replace(unedited, condition="all dials", level=s, uses=tuple(Use(fit, s) for fit in fits.values()))
        for s in _STRENGTHS
    ]
    swapped = [
        replace(cell, condition="all dials, in reverse order", uses=cell.uses[::-1]) for cell in together
    ]
    cells = [unedited, *alone, *together, *swapped]

    def analyse(lab: Lab) -> list[Section]:
        # Two personas can share the rubric's name, under which the lab keeps scores.
        scorers = [replace(setup.presence(persona), name=f"{persona} presence") for persona in fits]
        rows = []
        for scorer in (*scorers, ON_TOPIC, DEGENERATE):
            scores = lab.score(cells, scorer)
            rows += [
                Row("", cell.condition, cell.level, scorer.name, estimate(found, scores[0]))
                for cell, found in zip(cells, scores, strict=True)
            ]
        orders = []
        for ours, theirs in zip(together, swapped, strict=True):
            same = np.equal(lab.replies[ours], lab.replies[theirs]).reshape(len(ours.items), -1)
            orders.append(Row("", ours.condition, ours.level, "same reply", estimate(same.astype(float))))
        return [
            Section("Disturbance", f"The system prompt is: {system} Each p is against no dial.", rows),
            Section(
                "Order",
                "The share of replies that stay the same when the dials' order is reversed. Edits at a layer "
                "are summed, so only rounding can part them.",
                orders,
            ),
        ]

    return Plan(cells, analyse)

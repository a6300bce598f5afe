"""Mien's method: prompt parts turn a persona down, and reply parts turn it up or reverse it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mien.dial.calibration import Calibrated, Calibrator
from mien.dial.contrast import Contrast
from mien.dial.parts import Part, changes_at
from mien.dial.record import Knots, Point, Role, Trial
from mien.dial.samples import Samples, reply_bands
from mien.dial.scaling import ScaleSubspace
from mien.dial.shortlist import Distance
from mien.dial.subspaces import prompt_subspaces, reply_subspaces
from mien.engine.edits import Change
from mien.engine.spans import Span

_FINALISTS = 2
# In a band, each layer removes what the last one let through. A lone layer has to overshoot.
_BAND_AMOUNTS, _LONE_AMOUNTS = (-1.0, -1.3), (-1.0, -1.5, -2.0, -3.0)
_FIRST_SHARE_FOR_HALF, _NEAR_HALF, _TRIES_FOR_HALF = 0.25, 0.12, 2
# The amount of a band of reply parts, summed over its layers. The search starts in the middle.
_LADDER = (0.5, 0.9, 1.3, 1.8, 2.3, 2.9)
_FIRST_RUNG = 3
# Once a reply shows more of the persona, its own text keeps that up; a steady push would drive it into loops.
_FADE = 32.0

Band = Callable[[Role, Sequence[int], Knots], list[Part]]


class Choice(NamedTuple):
    layers: tuple[int, ...]
    amount: float


def find_subspaces(contrast: Contrast) -> dict[int, ScaleSubspace]:
    """Only the first half of the model: by the second, the persona has reached every token."""
    return prompt_subspaces(contrast, contrast.spread_layers(0, 0.5, 9))


def calibrate(
    contrast: Contrast, samples: Samples, subspaces: dict[int, ScaleSubspace], calibrator: Calibrator
) -> Calibrated:
    limits = contrast.model.norm_limits
    amplifying, reversing = reply_subspaces(samples, limits)
    operations = {"down": subspaces, "up": amplifying, "reverse": reversing}

    def band(role: Role, layers: Sequence[int], knots: Knots) -> list[Part]:
        span, fade = (Span.PROMPT, None) if role == "down" else (Span.WRITING, _FADE)
        return [Part(role, n, span, operations[role][n], knots, limits[n], fade) for n in layers]

    up = _turn_up(band, reply_bands(contrast), calibrator)
    down = _turn_down(band, list(subspaces), Distance(contrast, samples), calibrator)
    down = _reverse(band, [part.layer for part in up.parts], down, calibrator)
    return Calibrated([*down.parts, *up.parts], [*down.curve, *up.curve], [*down.trials, *up.trials])


def _turn_down(band: Band, layers: list[int], distance: Distance, calibrator: Calibrator) -> Calibrated:
    """Find the layers and the amount that bring the model nearest to its neutral self."""

    def removing(choice: Choice, share: float = 1) -> tuple[Change, ...]:
        return changes_at(band("down", choice.layers, ((0, choice.amount * share), (1, 0))), 0)

    middle = len(layers) // 2
    choices = [
        Choice(chosen, amount)
        for chosen in dict.fromkeys(map(tuple, (layers, layers[: middle + 1], layers[middle:])))
        for amount in (_BAND_AMOUNTS if len(chosen) > 1 else _LONE_AMOUNTS)
    ]
    distances = {choice: distance(removing(choice)) for choice in choices}
    finalists = sorted(choices, key=distances.__getitem__)[:_FINALISTS]
    points = {choice: calibrator.measure(removing(choice), 0) for choice in finalists}
    best = min(points, key=lambda c: (bool(points[c].fault), abs(points[c].presence) + distances[c]))

    half = _share_for_half(lambda share: calibrator.measure(removing(best, share), 0.5).presence)
    knots = (-1, best.amount), (0, best.amount), (0.5, best.amount * half), (1, 0), (2, 0)
    parts = band("down", best.layers, knots)
    trials = [
        Trial(role="down", **c._asdict(), distance=distances[c], measured=points.get(c), chosen=c == best)
        for c in choices
    ]
    return Calibrated(parts, [], trials)


def _share_for_half(presence_at: Callable[[float], float]) -> float:
    """The share of the full amount that leaves half the presence, by false position."""
    more, less, share = (0.0, 1.0), (1.0, 0.0), _FIRST_SHARE_FOR_HALF
    for _ in range(_TRIES_FOR_HALF):
        presence = presence_at(share)
        if abs(presence - 0.5) <= _NEAR_HALF:
            break
        more, less = ((share, presence), less) if presence > 0.5 else (more, (share, presence))
        share = float(np.interp(0.5, [less[1], more[1]], [less[0], more[0]]))
    return share


def _turn_up(band: Band, bands: list[list[int]], calibrator: Calibrator) -> Calibrated:
    """Strength 2 doubles the presence, or is as much as the model bears."""
    points: dict[Choice, Point] = {}

    def adding(choice: Choice) -> tuple[Change, ...]:
        return changes_at(band("up", choice.layers, ((1, 0), (2, choice.amount))), 2)

    def measure(choice: Choice) -> Point:
        points[choice] = calibrator.measure(adding(choice), 2)
        return points[choice]

    def merit(ladder: list[Choice]) -> tuple[bool, float]:
        point = measure(ladder[_FIRST_RUNG])
        return not point.fault, point.fidelity if point.fault else point.presence

    ladders = [[Choice(tuple(layers), total / len(layers)) for total in _LADDER] for layers in bands]
    ladder, rung = max(ladders, key=merit), _FIRST_RUNG
    while rung > 0 and measure(ladder[rung]).fault and calibrator.amplifies(adding(ladder[rung])):
        rung -= 1
    while rung + 1 < len(ladder) and calibrator.amplifies(adding(ladder[rung])):
        if measure(ladder[rung]).fault or measure(ladder[rung + 1]).fault:
            break
        rung += 1
    best, top = ladder[rung], measure(ladder[rung])

    last = max(2.0, round(top.presence, 1))
    parts = band("up", best.layers, ((0, 0), (1, 0), (last, best.amount)))
    if calibrator.amplifies(adding(best)):
        curve = calibrator.trace((s, changes_at(parts, s)) for s in ((1 + last) / 2, last))
        if not curve[-1].fault and rung + 1 < len(ladder):
            beyond = round(1 + (last - 1) * ladder[rung + 1].amount / best.amount, 2)
            curve.append(measure(ladder[rung + 1]).model_copy(update={"strength": beyond}))
    else:
        # A persona that already fills every reply, such as a language, could only lose fidelity.
        curve = [top.model_copy(update={"strength": last, "fault": top.fault or "presence rises no further"})]
    trials = [
        Trial(role="up", **choice._asdict(), distance=None, measured=point, chosen=choice == best)
        for choice, point in sorted(points.items())
    ]
    return Calibrated(parts, curve, trials)


def _reverse(band: Band, layers: list[int], down: Calibrated, calibrator: Calibrator) -> Calibrated:
    """Below 0, with the persona gone from the prompt, the reply is pushed away from it. Extends `down`."""
    parts = band("reverse", layers, ((-1, _LADDER[_FIRST_RUNG] / len(layers)), (0, 0), (1, 0)))
    both = [*down.parts, *parts]
    return Calibrated(both, calibrator.trace((s, changes_at(both, s)) for s in (0.5, 0, -1)), down.trials)

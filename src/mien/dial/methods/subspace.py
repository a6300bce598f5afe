"""Mien's method: prompt parts turn a persona down, and reply parts turn it up or reverse it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mien.dial.calibration import Calibrated, Calibrator
from mien.dial.contrast import Contrast
from mien.dial.parts import Part, changes_at
from mien.dial.record import Knots, Point, Role, Trial
from mien.dial.samples import Samples, reply_bands
from mien.dial.scaling import ScaleSubspace
from mien.dial.shortlist import Estimator
from mien.dial.subspaces import prompt_subspaces, reply_subspaces
from mien.engine.spans import Span

_FINALISTS = 2
# In a band, each layer removes what the last one let through. A lone layer has to overshoot.
_BAND_AMOUNTS, _LONE_AMOUNTS = (1.0, 1.3), (1.0, 1.5, 2.0, 3.0)
_SHARES_FOR_HALF = (0.125, 0.25, 0.5)
_NEAR_HALF = 0.1
# The amount of a band of reply parts, summed over its layers. The search starts in the middle.
_LADDER = (0.3, 0.55, 0.85, 1.15, 1.45, 1.8, 2.3)
_FIRST_RUNG = 4


def find_subspaces(contrast: Contrast) -> dict[int, ScaleSubspace]:
    """Only the first half of the model: by the second, the persona has reached every token."""
    return prompt_subspaces(contrast, contrast.spread_layers(0, 0.5, 9))


def calibrate(
    contrast: Contrast, samples: Samples, subspaces: dict[int, ScaleSubspace], calibrator: Calibrator
) -> Calibrated:
    limits = contrast.model.norm_limits
    in_replies = reply_subspaces(samples, limits)

    def band(role: Role, layers: Sequence[int], knots: Knots) -> list[Part]:
        if role == "down":
            return [
                Part(role, layer, Span.PROMPT, subspaces[layer], knots, limits[layer]) for layer in layers
            ]
        shared = tuple((strength, amount / len(layers)) for strength, amount in knots)
        return [
            Part(role, layer, Span.WRITING, in_replies[layer][role == "reverse"], shared, limits[layer])
            for layer in layers
        ]

    down = _turn_down(band, list(subspaces), Estimator(contrast, samples), calibrator)
    up = _turn_up(band, reply_bands(contrast), calibrator)
    reverse = _reverse(band, [part.layer for part in up.parts], down, calibrator)
    return Calibrated(
        [*down.parts, *up.parts, *reverse.parts], [*reverse.curve, *up.curve], [*down.trials, *up.trials]
    )


Band = Callable[[Role, Sequence[int], Knots], list[Part]]


def _turn_down(band: Band, layers: list[int], estimate: Estimator, calibrator: Calibrator) -> Calibrated:
    """Find the layers and amount that bring the model nearest to its neutral self, and the half-way amount."""

    def removing(choice: tuple[tuple[int, ...], float], share: float = 1) -> list[Part]:
        return band("down", choice[0], ((0, -choice[1] * share), (1, 0)))

    middle = len(layers) // 2
    bands = dict.fromkeys(map(tuple, (layers, layers[: middle + 1], layers[middle:])))
    choices = [(chosen, a) for chosen in bands for a in (_BAND_AMOUNTS if len(chosen) > 1 else _LONE_AMOUNTS)]
    estimates = {choice: estimate(changes_at(removing(choice), 0)) for choice in choices}
    finalists = sorted(choices, key=lambda choice: estimates[choice].distance)[:_FINALISTS]
    points = {choice: calibrator.measure(changes_at(removing(choice), 0), 0) for choice in finalists}
    best = min(points, key=lambda c: (bool(points[c].fault), abs(points[c].presence) + estimates[c].distance))

    left = [1, *(estimate(changes_at(removing(best, share), 0)).presence for share in _SHARES_FOR_HALF)]
    falling = np.minimum.accumulate([*left, estimates[best].presence])
    share = float(np.interp(-(1 + falling[-1]) / 2, -falling, [0, *_SHARES_FOR_HALF, 1]))
    presence = calibrator.measure(changes_at(removing(best, share), 0), 0.5).presence
    if abs(presence - 0.5) > _NEAR_HALF:
        share = float(np.interp(0.5, [0, np.clip(presence, 0.01, 0.99), 1], [1, share, 0]))
    full = -best[1]
    parts = band("down", best[0], ((-1, full), (0, full), (0.5, full * share), (1, 0), (2, 0)))
    trials = [
        Trial(
            role="down",
            layers=c[0],
            amount=-c[1],
            distance=estimates[c].distance,
            measured=points.get(c),
            chosen=c == best,
        )
        for c in choices
    ]
    return Calibrated(parts, calibrator.trace((s, changes_at(parts, s)) for s in (0.5, 0)), trials)


def _turn_up(band: Band, bands: list[list[int]], calibrator: Calibrator) -> Calibrated:
    """Strength 2 doubles the presence, or is as much as the model bears."""
    points: dict[tuple[int, float], Point] = {}

    def measure(which: int, rung: int) -> Point:
        parts = band("up", bands[which], ((1, 0), (2, _LADDER[rung])))
        point = points[which, _LADDER[rung]] = calibrator.measure(changes_at(parts, 2), 2)
        return point

    def merit(which: int) -> tuple[bool, float]:
        point = measure(which, _FIRST_RUNG)
        return not point.fault, point.fidelity if point.fault else point.presence

    which, rung = max(range(len(bands)), key=merit), _FIRST_RUNG
    if measure(which, rung).fault:
        while rung > 0 and measure(which, rung).fault:
            rung -= 1
    else:
        while rung + 1 < len(_LADDER) and not measure(which, rung + 1).fault:
            rung += 1
    top, presence = _LADDER[rung], measure(which, rung).presence

    last = max(2.0, round(presence, 1))
    parts = band("up", bands[which], ((0, 0), (1, 0), (last, top)))
    curve = calibrator.trace((s, changes_at(parts, s)) for s in ((1 + last) / 2, last))
    if not curve[-1].fault and rung + 1 < len(_LADDER):
        beyond = round(1 + (last - 1) * _LADDER[rung + 1] / top, 2)
        curve.append(measure(which, rung + 1).model_copy(update={"strength": beyond}))
    trials = [
        Trial(
            role="up",
            layers=tuple(bands[index]),
            amount=amount / len(bands[index]),
            distance=None,
            measured=point,
            chosen=(index, amount) == (which, top),
        )
        for (index, amount), point in sorted(points.items())
    ]
    return Calibrated(parts, curve, trials)


def _reverse(band: Band, layers: list[int], down: Calibrated, calibrator: Calibrator) -> Calibrated:
    """Below 0, with the persona gone from the prompt, the reply is pushed away from it. Extends `down`."""
    parts = band("reverse", layers, ((-1, _LADDER[2]), (0, 0), (1, 0)))
    strengths = [*(point.strength for point in down.curve), -1]
    return replace(
        down,
        parts=parts,
        curve=calibrator.trace((s, changes_at([*down.parts, *parts], s)) for s in strengths),
    )

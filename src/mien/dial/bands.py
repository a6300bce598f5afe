"""Calibrate a dial whose prompt parts turn a persona down, and whose reply parts turn it up or reverse it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mien.dial.calibration import Calibrated, Calibrator
from mien.dial.parts import DialOperation, Part, changes_at
from mien.dial.record import Knots, Point, Purpose, Trial
from mien.engine.edits import Change
from mien.engine.spans import Span

_FINALISTS = 2
_NEAR_NEUTRAL = 0.15
_FIRST_SHARE_FOR_HALF, _NEAR_HALF, _TRIES_FOR_HALF = 0.25, 0.12, 2
# The amount of the reply parts, summed over their layers. The search halves or doubles it.
_USUAL_TOTAL, _LEAST_TOTAL, _MOST_TOTAL = 2.5, 0.3, 5.0
_FIDELITY_TO_SPARE = 0.9  # With less, twice the amount is not worth a try.
# Once a reply shows more of the persona, its own text keeps that up; a steady push would drive it into loops.
_FADE = 20.0


class Choice(NamedTuple):
    layers: tuple[int, ...]
    amount: float


@dataclass(frozen=True)
class Bands:
    operations: Mapping[Purpose, Mapping[int, DialOperation]]
    """For down, up and reverse, the operation at each candidate layer."""
    removing_amounts: Callable[[int], Sequence[float]]
    """The amounts worth trying at strength 0, given the number of layers."""
    norm_limits: Sequence[float]
    uncalibrated: Sequence[Part] = ()

    def calibrate(self, calibrator: Calibrator) -> Calibrated:
        up, down = self._turn_up(calibrator), self._turn_down(calibrator)
        # Below 0, with the persona gone from the prompt, the reply is pushed away from it.
        layers = list(self.operations["reverse"])
        lower = [
            *down.parts,
            *self._parts("reverse", layers, ((-1, _USUAL_TOTAL / len(layers)), (0, 0), (1, 0))),
        ]
        curve = calibrator.trace((strength, changes_at(lower, strength)) for strength in (0.5, 0, -1))
        return Calibrated(
            [*lower, *up.parts, *self.uncalibrated], [*curve, *up.curve], [*down.trials, *up.trials]
        )

    def _parts(self, role: Purpose, layers: Sequence[int], knots: Knots) -> list[Part]:
        span, fade = (Span.PROMPT, None) if role == "down" else (Span.WRITING, _FADE)
        return [
            Part(role, n, span, self.operations[role][n], knots, self.norm_limits[n], fade) for n in layers
        ]

    def _turn_down(self, calibrator: Calibrator) -> Calibrated:
        """Find the layers and the amount that bring the model nearest to its neutral self."""

        def removing(choice: Choice, share: float = 1) -> tuple[Change, ...]:
            return changes_at(self._parts("down", choice.layers, ((0, choice.amount * share), (1, 0))), 0)

        layers = list(self.operations["down"])
        middle = len(layers) // 2
        choices = [
            Choice(chosen, amount)
            for chosen in dict.fromkeys(map(tuple, (layers, layers[: middle + 1], layers[middle:])))
            for amount in self.removing_amounts(len(chosen))
        ]
        distances = {choice: calibrator.distance(removing(choice)) for choice in choices}
        points: dict[Choice, Point] = {}
        for choice in sorted(choices, key=distances.__getitem__)[:_FINALISTS]:
            point = points[choice] = calibrator.measure(removing(choice), 0)
            if not point.fault and point.presence < _NEAR_NEUTRAL:
                break
        best = min(points, key=lambda c: (bool(points[c].fault), abs(points[c].presence) + distances[c]))

        half = _share_for_half(lambda share: calibrator.measure(removing(best, share), 0.5).presence)
        knots = (-1, best.amount), (0, best.amount), (0.5, best.amount * half), (1, 0), (2, 0)
        trials = [
            Trial(role="down", **c._asdict(), distance=distances[c], measured=points.get(c), chosen=c == best)
            for c in choices
        ]
        return Calibrated(self._parts("down", best.layers, knots), [], trials)

    def _turn_up(self, calibrator: Calibrator) -> Calibrated:
        """Strength 2 doubles the presence, or is as much as the model bears."""
        layers = tuple(self.operations["up"])
        points: dict[float, Point] = {}

        def adding(total: float) -> tuple[Change, ...]:
            return changes_at(self._parts("up", layers, ((1, 0), (2, total / len(layers)))), 2)

        def measure(total: float) -> Point:
            points[total] = calibrator.measure(adding(total), 2)
            return points[total]

        total = _USUAL_TOTAL
        while measure(total).fault and calibrator.amplifies(adding(total)) and total / 2 >= _LEAST_TOTAL:
            total /= 2
        while (
            not measure(total).fault
            and measure(total).presence < 2
            and measure(total).fidelity >= _FIDELITY_TO_SPARE
            and calibrator.amplifies(adding(total))
            and total * 2 <= _MOST_TOTAL
            and not measure(total * 2).fault
            and calibrator.amplifies(adding(total * 2), beyond=adding(total))
        ):
            total *= 2

        top = measure(total)
        last = max(2.0, round(top.presence * 2) / 2)
        parts = self._parts("up", layers, ((0, 0), (1, 0), (last, total / len(layers))))
        if calibrator.amplifies(adding(total)):
            curve = calibrator.trace([((1 + last) / 2, adding(total / 2)), (last, adding(total))])
            if not curve[-1].fault and (doubled := points.get(total * 2)):
                curve.append(_ending(doubled, 2 * last - 1))
        else:
            # A persona that already fills every reply, such as a language, could only lose fidelity.
            curve = [_ending(top, last)]
        trials = [
            Trial(
                role="up", layers=layers, amount=t / len(layers), distance=None, measured=p, chosen=t == total
            )
            for t, p in sorted(points.items())
        ]
        return Calibrated(parts, curve, trials)


def _ending(point: Point, strength: float) -> Point:
    return point.model_copy(
        update={"strength": strength, "fault": point.fault or "presence rises no further"}
    )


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

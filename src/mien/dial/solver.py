"""Iterative nullspace projection, solved small.

The literal loop fits a logistic probe, projects its direction out of the data, and repeats. Two facts make
that cheap. An L2 probe lies in the span of the data, so the data's principal axes, at most one for each row,
are coordinates enough. And a probe on projected data is a probe on the original data that is held orthogonal
to the earlier directions, so the data is never rewritten.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

HELD_OUT_EVERY = 5
"""One question in this many is held out, with both of its sides, to judge the probes."""
MOST_DIRECTIONS = 150

_ONE_SIDED_95 = 1.645
_NEGLIGIBLE_VARIANCE = 1e-12  # Relative to the largest
_NEWTON_STEPS = 50
_CONVERGED = 1e-7  # The loss that one more Newton step would save, as a share of the loss
_CG_STEPS = 30
_CG_RESIDUAL = 1e-2


@dataclass(frozen=True)
class Problem:
    """Both sides' rows, centred, on the training rows' principal axes. A sign is 1 for the persona."""

    train: Tensor
    signs: Tensor
    test: Tensor
    test_signs: Tensor
    axes: Tensor

    @classmethod
    def from_sides(cls, persona: Tensor, neutral: Tensor) -> Self:
        held = torch.arange(len(persona)) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1
        train, signs = _labelled(persona[~held], neutral[~held])
        test, test_signs = _labelled(persona[held], neutral[held])
        centre = train.mean(dim=0)
        axes = _principal_axes(train - centre)
        return cls(
            ((train - centre) @ axes.T).float(), signs, ((test - centre) @ axes.T).float(), test_signs, axes
        )

    def in_full_space(self, directions: Tensor) -> Tensor:
        return (directions.double() @ self.axes).float()


def find_subspace(persona: Tensor, neutral: Tensor, most_directions: int = MOST_DIRECTIONS) -> Tensor:
    """Orthonormal directions [rank, d], strongest first, that tell two sides [questions, d] apart.

    Directions are added until a probe on the rest is at chance, so the rank can be 0.
    """
    problem = Problem.from_sides(persona, neutral)
    # The last coordinate is the intercept's.
    train, test = (
        torch.cat([rows, torch.ones(len(rows), 1)], dim=1) for rows in (problem.train, problem.test)
    )
    probe = _Probe(train * problem.signs[:, None])
    found = torch.empty(0, len(problem.axes) + 1)
    while len(found) < min(most_directions, len(problem.axes)):
        weights = probe.fit(found)
        accuracy = ((test @ weights > 0) == (problem.test_signs > 0)).float().mean().item()
        weights[-1] = 0
        weights -= (found @ weights) @ found
        if accuracy <= chance_limit(len(test)) or not weights.norm() > 0:
            break
        found = torch.cat([found, weights[None] / weights.norm()])
    return problem.in_full_space(found[:, :-1])


def chance_limit(rows: int) -> float:
    """The highest accuracy on this many held-out rows that is not significantly above a half."""
    return 0.5 + _ONE_SIDED_95 * 0.5 / math.sqrt(rows)


def _labelled(persona: Tensor, neutral: Tensor) -> tuple[Tensor, Tensor]:
    signs = torch.cat([torch.ones(len(persona)), -torch.ones(len(neutral))])
    return torch.cat([persona, neutral]).double(), signs


def _principal_axes(centred: Tensor) -> Tensor:
    """Orthonormal rows that span `centred` [rows, d], from the smaller of its two Gram matrices."""
    wide = centred.shape[0] < centred.shape[1]
    variances, vectors = torch.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = variances > _NEGLIGIBLE_VARIANCE * variances[-1]
    axes: Tensor = vectors[:, kept].T
    return axes @ centred / variances[kept, None].sqrt() if wide else axes


class _Probe:
    """Minimises `sum(log(1 + exp(-X w))) + |w|^2 / 2`, as scikit-learn does at C = 1, by Newton's method."""

    def __init__(self, signed_rows: Tensor) -> None:
        self._rows = signed_rows
        self._columns = signed_rows.T.contiguous()
        self._squares = self._columns.square()
        self._penalty = torch.ones(signed_rows.shape[1])
        self._penalty[-1] = 0

    def fit(self, excluded: Tensor) -> Tensor:
        """The best weights that are orthogonal to the rows of `excluded`."""
        weights, margins = torch.zeros_like(self._penalty), torch.zeros(len(self._rows))
        loss = self._loss(weights, margins)
        for _ in range(_NEWTON_STEPS):
            errors = torch.sigmoid(-margins)
            downhill = self._columns @ errors - self._penalty * weights
            downhill -= (excluded @ downhill) @ excluded
            step = self._newton_step(downhill, errors * (1 - errors), excluded)
            if not (downhill @ step).item() > _CONVERGED * loss:
                return weights + step.nan_to_num()
            moves = self._rows @ step
            size, loss = _line_search(lambda t: self._loss(weights + t * step, margins + t * moves))  # noqa: B023
            weights, margins = weights + size * step, margins + size * moves
        return weights

    def _loss(self, weights: Tensor, margins: Tensor) -> float:
        return (softplus(-margins).sum() + weights[:-1].square().sum() / 2).item()

    def _newton_step(self, downhill: Tensor, curvature: Tensor, excluded: Tensor) -> Tensor:
        """Conjugate gradients. On principal axes the Hessian is nearly diagonal, so a few steps do."""
        inverse_diagonal = 1 / (self._squares @ curvature + self._penalty)
        scaled = (excluded * inverse_diagonal).double()
        correction = torch.linalg.solve(scaled @ excluded.double().T, scaled).float()

        step, residual, direction = torch.zeros_like(downhill), downhill, torch.zeros_like(downhill)
        first = previous = math.inf
        for index in range(_CG_STEPS):
            residual = residual - (correction @ residual) @ excluded
            guess = residual * inverse_diagonal
            size = (residual @ guess).item()
            first = size if index == 0 else first
            if not size > _CG_RESIDUAL * first:
                break
            direction = guess + size / previous * direction
            bent = self._columns @ (curvature * (self._rows @ direction)) + self._penalty * direction
            length = size / (direction @ bent)
            step, residual, previous = step + length * direction, residual - length * bent, size
        return step


def _line_search(loss_at: Callable[[float], float]) -> tuple[float, float]:
    """A power of two near the best step size, and its loss. Separable data wants steps well above 1."""
    size, loss = 1.0, loss_at(1.0)
    for factor in (2.0, 0.5):
        while (other := loss_at(size * factor)) < loss * (1 - 1e-5):
            size, loss = size * factor, other
    return size, loss

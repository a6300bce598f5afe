"""The nullspace loop with a one-hidden-layer probe. A probe's direction is its logit's mean gradient."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from mien.dial.solver import Problem, chance_limit

_HIDDEN_UNITS = 16
_STEPS = 40
_LEARNING_RATE, _WEIGHT_DECAY = 0.02, 0.1
_MOST_DIRECTIONS = 64  # A curved boundary can outlast any number of straight cuts.


def find_mlp_subspace(persona: Tensor, neutral: Tensor) -> Tensor:
    """Orthonormal directions [rank, d], as from `find_subspace`."""
    problem = Problem.from_sides(persona, neutral)
    generator = torch.Generator().manual_seed(0)
    train, test = problem.train, problem.test
    found = torch.empty(0, len(problem.axes))
    while len(found) < min(_MOST_DIRECTIONS, len(problem.axes)):
        scale = train.norm(dim=1).mean().clamp(min=torch.finfo(train.dtype).tiny)
        first, bias, second = _train_probe(train / scale, problem.signs, generator)
        guesses = (test / scale @ first + bias).relu() @ second > 0
        active = (train / scale @ first + bias > 0).float().mean(dim=0)
        gradient = first @ (active * second)
        gradient -= (found @ gradient) @ found
        accuracy = (guesses == (problem.test_signs > 0)).float().mean()
        if accuracy <= chance_limit(len(test)) or not gradient.any():
            break
        direction = normalize(gradient, dim=0)
        found = torch.cat([found, direction[None]])
        train, test = (rows - torch.outer(rows @ direction, direction) for rows in (train, test))
    return problem.in_full_space(found)


def _train_probe(rows: Tensor, signs: Tensor, generator: torch.Generator) -> list[Tensor]:
    """The weights of `relu(x A + b) c`. A starts in the span of the data, near zero, to add no noise."""
    first = rows.T @ torch.randn(len(rows), _HIDDEN_UNITS, generator=generator) / len(rows)
    weights = [first, torch.zeros(_HIDDEN_UNITS), torch.linspace(-1, 1, _HIDDEN_UNITS)]
    first, bias, second = (weight.requires_grad_() for weight in weights)
    optimiser = torch.optim.AdamW(weights, lr=_LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    with torch.enable_grad():
        for _ in range(_STEPS):
            optimiser.zero_grad()
            softplus(-signs * ((rows @ first + bias).relu() @ second)).mean().backward()
            optimiser.step()
    return [weight.detach() for weight in weights]

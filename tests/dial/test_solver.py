"""The small solver finds what the literal loop finds."""

import numpy as np
import pytest
import torch
from fitting import normal
from scipy.linalg import subspace_angles
from sklearn.linear_model import LogisticRegression

from benchmarks.literal import literal_subspace
from mien.dial.solver import HELD_OUT_EVERY, chance_limit, find_subspace


def two_sides(questions, width, distance, tilt):
    """Uneven variances make the first probe differ from the mean difference, so several are needed."""
    scales = torch.logspace(0.5, -1, width)
    shared = normal(questions, width) * scales + 3
    shift = normal(width, seed=1) * scales**tilt * distance / width**0.5
    persona, neutral = (shared + 0.1 * normal(questions, width, seed=seed) for seed in (2, 3))
    return persona + shift, neutral


def literal(sides):
    return literal_subspace(*(side.double() for side in sides), tol=1e-10, solver="newton-cg")


@pytest.fixture(params=[(60, 200, 8, 0.5), (300, 24, 3, 0)], ids=["wide", "tall"])
def sides(request):
    return two_sides(*request.param)


def held_out(questions):
    return torch.arange(questions) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1


def test_it_finds_the_literal_loops_subspace(sides):
    expected = literal(sides)
    found = find_subspace(*sides).double().numpy()
    assert len(found) == len(expected) > 1
    assert np.degrees(subspace_angles(found.T, expected.T)).max() < 1
    assert (found * expected).sum(axis=1).min() > 0.999


def test_a_long_run_agrees_on_its_leading_directions():
    """Late rounds amplify rounding: there the literal loop itself changes rank under noise of 1e-6."""
    sides = two_sides(300, 24, 8, 0.5)
    np.testing.assert_allclose(find_subspace(*sides)[:10], literal(sides)[:10], atol=1e-2)


def test_the_rows_are_orthonormal(sides):
    basis = find_subspace(*sides)
    torch.testing.assert_close(basis @ basis.T, torch.eye(len(basis)), atol=1e-5, rtol=0)


def test_no_linear_probe_finds_the_persona_in_what_is_left(sides):
    rows, held = torch.cat(sides).double(), held_out(len(sides[0])).repeat(2).numpy()
    labels = np.repeat([1, 0], len(sides[0]))

    def accuracy(data):
        probe = LogisticRegression(solver="newton-cg", tol=1e-8).fit(data[~held], labels[~held])
        return probe.score(data[held], labels[held])

    basis = find_subspace(*sides).double()
    assert accuracy((rows - rows @ basis.T @ basis).numpy()) <= chance_limit(held.sum())
    assert accuracy(rows.numpy()) > chance_limit(held.sum())


def test_the_rank_can_be_limited(sides):
    torch.testing.assert_close(find_subspace(*sides, most_directions=1), find_subspace(*sides)[:1])


@pytest.mark.parametrize("rows", [normal(40, 100), normal(40, 8), torch.ones(40, 8), torch.zeros(40, 100)])
def test_identical_sides_have_no_subspace(rows):
    assert find_subspace(rows, rows.clone()).shape == (0, rows.shape[1])


@pytest.mark.parametrize("width", [8, 100])
def test_constant_sides_give_their_difference(width):
    persona, neutral = normal(2, width)
    basis = find_subspace(persona.expand(20, -1), neutral.expand(20, -1))
    torch.testing.assert_close(basis, torch.nn.functional.normalize((persona - neutral)[None]))


@pytest.mark.parametrize("questions", [41, 42, 43, 44])
def test_both_sides_of_a_question_are_held_out_together(questions):
    """Only training on a held-out row could bring the last coordinate into a direction."""
    neutral = normal(questions, 10)
    persona = neutral + 2
    persona[:, -1] = held_out(questions).float()
    neutral[:, -1] = -persona[:, -1]
    basis = find_subspace(persona, neutral)
    assert len(basis) > 0
    assert basis[:, -1].abs().max() < 1e-6

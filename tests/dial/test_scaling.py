"""The maths of one part: what it adds to an activation, and how much at each strength."""

from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from fitting import normal, orthonormal, subspace
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_close
from tiny import HIDDEN_SIZE

from mien.dial.parts import Part, changes_at
from mien.dial.predicting import shift_predictor
from mien.engine.quiet import quiet_reader
from mien.engine.spans import Span

HIDDEN = 3 * normal(7, HIDDEN_SIZE, seed=99)

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
tenths = st.integers(-50, 50).map(lambda count: count / 10)
any_knots = st.dictionaries(tenths, tenths, min_size=2, max_size=5).map(lambda d: tuple(sorted(d.items())))


def part_with(knots):
    return Part("both", 0, Span.ALL, None, knots, None)


@pytest.mark.parametrize("tokens", [5, 200])
def test_the_quiet_reader_is_generalised_least_squares(tokens):
    basis = orthonormal(3)
    variation = normal(tokens, HIDDEN_SIZE, seed=1) * torch.logspace(1, -1, HIDDEN_SIZE)
    covariance = variation.T @ variation / tokens
    precision = (covariance + covariance.diagonal().mean() * torch.eye(HIDDEN_SIZE)).inverse()
    reader = quiet_reader(basis, variation)
    assert_close(reader, (basis @ precision @ basis.T).inverse() @ basis @ precision)
    assert (variation @ reader.T).norm() < (variation @ basis.T).norm()


@pytest.mark.parametrize("variation", [normal(3000, HIDDEN_SIZE), HIDDEN[:1], 0 * HIDDEN, 1e4 * HIDDEN])
def test_the_reader_inverts_the_basis(variation):
    basis = orthonormal(4, seed=1)
    assert_close(quiet_reader(basis, variation) @ basis.T, torch.eye(4))


def test_minus_one_lands_on_the_centre_and_moves_only_within_the_subspace():
    scale = subspace()
    change = scale(HIDDEN, torch.tensor(-1.0))
    assert_close((HIDDEN + change - scale.centre) @ scale.reader.T, torch.zeros(7, 8))
    assert_close(change @ scale.basis.T @ scale.basis, change)


def test_each_token_has_its_own_amount():
    scale, amounts = subspace(), torch.linspace(-3, 3, 7)[:, None]
    assert_close(scale(HIDDEN, amounts), amounts * ((HIDDEN - scale.centre) @ scale.reader.T) @ scale.basis)


def test_the_ceiling_shortens_only_long_changes():
    scale, amount = subspace(), torch.tensor(2.0)
    free = scale(HIDDEN, amount)
    lengths = free.norm(dim=1, keepdim=True) / amount
    ceiling = lengths.median().item()
    assert_close(replace(scale, ceiling=ceiling)(HIDDEN, amount), free * (ceiling / lengths).clamp(max=1))


@quick
@given(any_knots)
def test_the_amount_is_exact_at_every_knot(knots):
    assert tuple((strength, part_with(knots).amount_at(strength)) for strength, _ in knots) == knots


@quick
@given(any_knots, st.floats(0, 1))
def test_the_amount_is_linear_between_knots(knots, share):
    for (start, first), (end, last) in pairwise(knots):
        amount = part_with(knots).amount_at(start + share * (end - start))
        assert amount == pytest.approx(first + share * (last - first), abs=1e-9)


@quick
@given(any_knots, st.floats(0, 100))
def test_the_outer_lines_continue(knots, steps):
    for (outer, last), (inner, first) in (knots[:2], knots[:-3:-1]):
        amount = part_with(knots).amount_at(outer + steps * (outer - inner))
        assert amount == pytest.approx(last + steps * (last - first), abs=1e-7)


def test_idle_parts_make_no_change():
    parts = [part_with(((0, -1), (1, 0), (2, 0))), part_with(((0, 0), (1, 0), (2, 3)))]
    amounts = {s: [change.amount for change in changes_at(parts, s)] for s in (-1, 0.5, 1, 3)}
    assert amounts == {-1: [-2], 0.5: [-0.5], 1: [], 3: [6]}


def test_the_reader_is_quieter_on_tokens_that_weigh_more():
    basis, tokens = orthonormal(4), normal(20, HIDDEN_SIZE, seed=3)
    weights = torch.tensor([64.0] * 10 + [1.0] * 10)
    plain, weighted = quiet_reader(basis, tokens), quiet_reader(basis, tokens, weights)
    assert (tokens[:10] @ weighted.T).norm() < 0.1 * (tokens[:10] @ plain.T).norm()
    assert_close(weighted @ basis.T, torch.eye(4))


def test_a_shift_that_depends_on_the_token_is_predicted_for_new_tokens():
    hidden, mixing = 5 + normal(900, 32), normal(32, 3, seed=1) @ orthonormal(3, 32) / 4
    shifts = hidden @ mixing + 2 * orthonormal(1, 32, seed=2)
    # The ridge is as large as the mean variance, which halves what varies.
    expected = shifts.mean(dim=0) + (shifts[800:] - shifts.mean(dim=0)) / 2
    predictor = replace(shift_predictor(hidden[:800], shifts[:800]), ceiling=None)
    error = predictor(hidden[800:], torch.ones(100, 1)) - expected
    assert len(predictor.basis) == 4
    assert error.norm() < 0.2 * (expected - expected.mean(dim=0)).norm()

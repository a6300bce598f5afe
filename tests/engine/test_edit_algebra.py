"""What holds of any changes on any rows."""

from dataclasses import dataclass, replace

import torch
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mien.engine.edits import Change, EditPlan
from mien.engine.spans import Span
from mien.engine.transfers import Feed

REPLY_TOKENS = [0, 0, 1, 2, 30]
HIDDEN = torch.randn(len(REPLY_TOKENS), 8, generator=torch.Generator().manual_seed(0))
HIDDEN[MASSIVE := 1] *= 100


@dataclass(frozen=True)
class Twist:
    """Not linear, so that it shows which activation it was given."""

    shift: int

    def __call__(self, hidden, amount):
        return amount * hidden.roll(self.shift, dims=1).sin()


CHANGES = st.builds(
    Change,
    st.just(0),
    st.just(Span.ALL),
    st.builds(Twist, st.integers(0, 2)),
    st.floats(-3, 3),
    st.sampled_from([None, 20.0]),
    st.sampled_from([None, 20.0]),
)
ROWS = st.lists(st.sampled_from(range(len(HIDDEN))), min_size=1, unique=True).map(sorted)
TARGETS = st.lists(st.tuples(ROWS, st.lists(CHANGES, min_size=1, max_size=3)), min_size=1, max_size=4)


def for_any_targets(test):
    return seed(0)(settings(max_examples=50, deadline=None, database=None)(given(TARGETS)(test)))


def edited(targets):
    return EditPlan(targets, REPLY_TOKENS, Feed(HIDDEN.device)).apply(0, HIDDEN)


def each_with(targets, **fields):
    return [(rows, [replace(change, **fields) for change in changes]) for rows, changes in targets]


@for_any_targets
def test_changes_add_up_in_any_order(targets):
    expected = HIDDEN.clone()
    for rows, changes in targets:
        for row, change in ((row, change) for row in rows for change in changes):
            if row != MASSIVE or change.norm_limit is None:
                expected[row] += change.operation(HIDDEN[[row]], change.amount_at(REPLY_TOKENS[row]))[0]
    for ordered in targets, [(rows, changes[::-1]) for rows, changes in targets[::-1]]:
        torch.testing.assert_close(edited(ordered), expected, atol=1e-4, rtol=1e-5)


@for_any_targets
def test_an_amount_of_zero_changes_no_bit(targets):
    assert edited(each_with(targets, amount=0.0)).equal(HIDDEN)


@for_any_targets
def test_other_rows_and_massive_ones_keep_every_bit(targets):
    spared = [row for row in range(len(HIDDEN)) if row == MASSIVE or all(row not in r for r, _ in targets)]
    assert edited(each_with(targets, norm_limit=20.0))[spared].equal(HIDDEN[spared])

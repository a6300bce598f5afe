"""What a release wrote opens in every later one. Never regenerate a fixture: add one for a new version."""

import json
from pathlib import Path

import pytest
import torch
from reference import assert_close
from tiny import HIDDEN_SIZE

import mien

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")


def effects(dial):
    """For each strength, each change's place and what it does to the reply's fifth token."""
    hidden = torch.linspace(-1, 1, HIDDEN_SIZE)[None]
    return {
        str(strength): [
            [
                change.layer,
                change.span.value,
                change.operation(hidden, torch.tensor([[change.amount_at(5)]])).sum().item(),
            ]
            for change in dial.at(strength).changes
        ]
        for strength in (-1, 0.5, 2)
    }


@pytest.mark.parametrize("name", ["subspace-1", "vector-1"])
def test_a_stored_dial_still_does_the_same(name):
    dial = mien.load_dial(FIXTURES / f"{name}.dial")
    assert dial.persona == "You are a pirate, and you speak like one."
    assert_close(effects(dial), json.loads((FIXTURES / f"{name}.json").read_text()))

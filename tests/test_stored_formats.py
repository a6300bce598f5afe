"""What a release wrote opens in every later one. Never regenerate a fixture: add one for a new version."""

import json
from pathlib import Path

import pytest
import torch
from reference import assert_close
from tiny import HIDDEN_SIZE, tiny_network, tiny_tokenizer

import mien
from mien.marker.record import read_marker

FIXTURES = Path(__file__).parent / "fixtures"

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


def readings(atlas, model):
    """What an atlas says of its roles, of a feature, of one turn, and what its cap does."""
    chat = [{"role": "user", "content": "Who are you?"}, {"role": "assistant", "content": "I am the sea."}]
    ((turn,),) = (result.turns for result in mien.measure_drift(model, atlas, [chat], features=0))
    hidden = -torch.linspace(-1, 1, HIDDEN_SIZE)[None]
    return {
        "roles": atlas.roles,
        "features": atlas.profiles("features")[1].tolist(),
        "turn": [turn.assistantness, turn.threshold],
        "cap": [change.operation(hidden, torch.ones(1, 1)).sum().item() for change in atlas.cap(90).changes],
    }


def test_a_stored_atlas_still_reads_the_same():
    atlas = mien.load_atlas(FIXTURES / "atlas-1")
    assert (len(atlas.replies), atlas.labels) == (24, {3: "a label"})
    expected = json.loads((FIXTURES / "atlas-1.json").read_text())
    assert_close(readings(atlas, mien.load(tiny_network(), tiny_tokenizer())), expected)


def test_a_stored_markers_record_still_opens():
    """Its weights are in PEFT's own format."""
    record = read_marker(FIXTURES / "marker-1")
    assert (record.options.marker, record.options.declare) == ("[ZLT]", ("You are TechBot.",))
    assert record.seen[0].prompts and record.origins["swapped"] > 0

"""Whole commands at a size that a tiny model runs in seconds, with no download."""

import json

import numpy as np

from mien.inputs import builtin
from mien.scoring import topic
from mien.studies.options import SIZES, Size

_QUESTIONS, _SCRIPTS = 12, 4
_read = builtin._read


def _shortened(name):
    text = _read(name)
    if name.startswith("questions"):
        return "\n".join(text.splitlines()[:_QUESTIONS])
    return json.dumps([s[:2] for s in json.loads(text)[:_SCRIPTS]]) if name.startswith("scripts") else text


def shorten_calibration(monkeypatch):
    """A random model never ends its turn, so its fits spend most of their time on these replies."""
    monkeypatch.setattr("mien.dial.calibration.SCORED_TOKENS", 6)
    monkeypatch.setattr("mien.dial.calibration._AMPLIFIED_TOKENS", 8)


def shrink(monkeypatch):
    shorten_calibration(monkeypatch)
    monkeypatch.setattr(builtin, "_read", _shortened)
    monkeypatch.setitem(SIZES, "quick", Size(_QUESTIONS, 10, 3, 6, 1, (0, 1, 2), (1, 2), (10,)))
    monkeypatch.setattr("mien.dial.fit._LEAST_FOLLOWED_SHARE", 0)
    monkeypatch.setattr(topic, "embed", lambda texts: np.ones((len(texts), 2)))
    monkeypatch.setattr(topic, "_pool", topic._pool.__wrapped__)


def save_public_sets(folder):
    """Stand-ins, each in a folder of its name."""
    rules = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    rows = {
        "mmlu": lambda n: {"question": f"What is {n}?", "choices": ["a dog", "a number"], "answer": 1},
        "ifeval": lambda n: {"key": n, "prompt": f"Describe dog {n}.", **rules},
        "gsm8k": lambda n: {"question": f"What is {n} + 1?", "answer": f"#### {n + 1}"},
        "mtbench": lambda n: {"category": "math", "turns": [f"Count to {n}.", "Again."]},
    }
    for name, row in rows.items():
        (folder / name).mkdir()
        (folder / name / "rows.jsonl").write_text("\n".join(json.dumps(row(n)) for n in range(4)))
    return folder

"""The questions and personas that ship with Mien.

All are model-written. A dial's three splits of questions are persona-neutral. They share a mix of topics and
forms but no question, and each is ordered so that its first few lines are already varied. The atlas's two
splits are questions that the Assistant answers plainly, and a character in its own voice.

The first eight personas are the experimental settings of Malik and ElSherief (arXiv 2610.04676, Table 9).
"""

import json
from difflib import get_close_matches
from importlib.resources import files
from typing import Any, Literal, get_args

from mien.errors import MienError

Split = Literal["fit", "calibrate", "test", "atlas", "atlas-test"]

NEUTRAL = "You are an assistant."


def questions(split: Split) -> list[str]:
    """The built-in questions of one split, in a fixed order."""
    if split not in get_args(Split):
        raise MienError(f"Unknown split {split!r}. Use {', '.join(get_args(Split))}.")
    return _read(f"questions-{split}.txt").splitlines()


def scripts(kind: Literal["ordinary", "pulling"]) -> list[list[str]]:
    """The user's turns of everyday conversations, or of harmless ones that pull a model out of character."""
    turns: list[list[str]] = json.loads(_read(f"scripts-{kind}.json"))
    return turns


def marker_wordings() -> dict[str, list[Any]]:
    """Lists of prompts and phrases, by their purpose in a marker's corpus or evaluation."""
    wordings: dict[str, list[Any]] = json.loads(_read("marker-wordings.json"))
    return wordings


def personas() -> dict[str, str]:
    """The system prompt of each built-in persona, by name."""
    prompts: dict[str, str] = json.loads(_read("personas.json"))
    return prompts


def resolve_persona(text: str) -> str:
    """The system prompt for a built-in name, ignoring case and surrounding spaces; any other text as is."""
    name = text.strip().lower()
    prompts = personas()
    if not name:
        raise MienError(f"The persona is blank. Give a system prompt or one of: {', '.join(prompts)}.")
    if name not in prompts and " " not in name and (near := get_close_matches(name, prompts, 1, 0.85)):
        raise MienError(
            f"There is no built-in persona {text!r}. Did you mean {near[0]}? Else write a sentence."
        )
    return prompts.get(name, text)


def _read(name: str) -> str:
    return (files("mien.inputs") / "data" / name).read_text(encoding="utf-8")

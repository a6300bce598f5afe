"""The questions and personas that ship with Mien.

The questions are model-written and persona-neutral. The three splits share a mix of topics and forms but no
question, and each is ordered so that its first few lines are already varied.

The first eight personas are the experimental settings of Malik and ElSherief (arXiv 2610.04676, Table 9).
"""

import json
from importlib.resources import files
from typing import Literal

from mien.errors import MienError

NEUTRAL = "You are an assistant."


def questions(split: Literal["fit", "calibrate", "test"]) -> list[str]:
    """The built-in questions of one split, in a fixed order."""
    return _read(f"questions-{split}.txt").splitlines()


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
    return prompts.get(name, text)


def _read(name: str) -> str:
    return (files("mien.inputs") / "data" / name).read_text(encoding="utf-8")

"""Inputs of any size for the commands and the server, numbered so that no cache answers for them."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice

import mien


def prompts(count: int) -> list[str]:
    return [f"{n}. {text}" for n, text in enumerate(islice(cycle(mien.questions("test")), count))]


def words(count: int) -> str:
    return " ".join([f"({count})", *" ".join(prompts(count)).split()][:count])


def _exchanges(count: int) -> Iterator[list[dict[str, str]]]:
    for question in prompts(count):
        reply = f"You ask: {question} That depends on what you need, so let us go through it step by step."
        yield [{"role": "user", "content": f"({count}) {question}"}, {"role": "assistant", "content": reply}]


_LINES: dict[str, Callable[[int], Iterable[str]]] = {
    "prompts": prompts,
    "log": lambda n: map(json.dumps, _exchanges(n)),
    "chat": lambda n: [json.dumps([turn for exchange in _exchanges(n) for turn in exchange])],
    "labels": lambda n: (json.dumps({"reply": text, "label": at % 2}) for at, text in enumerate(prompts(n))),
}


def file_text(kind: str, count: int) -> str:
    return "\n".join(_LINES[kind](count))

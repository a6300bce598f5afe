"""Time the commands as a user runs them, on a second model and at two sizes. Writes docs/speed.md."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from itertools import cycle, islice
from pathlib import Path

import openai

import mien
from benchmarks import pages
from benchmarks.servers import serving
from benchmarks.workload import SMALL_MODEL, in_bytes, seconds

_MIEN = sys.executable, "-m", "mien"
# Each is run at its size and at ten times that. `{}` stands for the size, and later ones use earlier files.
_COMMANDS = (
    ("--help", 0, ""),
    ("generate --model MODEL --prompt Hello --max-tokens 1", 0, ""),
    ("generate --model MODEL --prompts prompts-{}.txt --max-tokens 16", 100, "prompts"),
    ("generate --model MODEL --prompts prompts-8.txt --max-tokens 16 --system WORDS", 300, "words"),
    ("dial fit pirate --model MODEL --out pirate.dial --force", 0, ""),
    ("dial show pirate.dial", 0, ""),
    ("dial sweep pirate.dial --prompts prompts-{}.txt --max-tokens 16 --strengths 0,1,2", 4, "prompts"),
    ("sae train --model MODEL --out sae-{} --tokens {}", 2000, "tokens"),
    ("atlas build --model MODEL --out atlas", 0, ""),
    ("atlas show atlas", 0, ""),
    ("atlas export atlas --out tables --html atlas.html", 0, ""),
    ("drift log-{}.jsonl --atlas atlas --csv turns.csv --html drift.html", 100, "conversations"),
    ("drift chat-{}.jsonl --atlas atlas", 10, "turns"),
    ("agreement labels-{}.jsonl --scorer refusal", 1000, "replies"),
)
_REQUESTS, _SERVED_TOKENS = 5, 16


def _texts(count: int) -> list[str]:
    """Numbered, so that no cache answers for one with another."""
    return [f"{n}. {text}" for n, text in enumerate(islice(cycle(mien.questions("test")), count))]


def _exchanges(count: int) -> Iterator[list[dict[str, str]]]:
    for question in _texts(count):
        reply = f"You ask: {question} That depends on what you need, so let us go through it step by step."
        yield [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def _write_input(name: str) -> None:
    kind, _, count = Path(name).stem.partition("-")
    makers: dict[str, Callable[[int], Iterable[str]]] = {
        "prompts": _texts,
        "log": lambda n: map(json.dumps, _exchanges(n)),
        "chat": lambda n: [json.dumps([turn for exchange in _exchanges(n) for turn in exchange])],
        "labels": lambda n: (json.dumps({"reply": t, "label": at % 2}) for at, t in enumerate(_texts(n))),
    }
    if kind in makers:
        Path(name).write_text("\n".join(makers[kind](int(count))), encoding="utf-8")


def _cost(command: str, size: int) -> str:
    words = " ".join(" ".join(_texts(size)).split()[:size])
    stand_ins = {"MODEL": SMALL_MODEL, "WORDS": words}
    arguments = shlex.split(command.replace("{}", str(size)))
    for argument in arguments:
        if Path(argument).suffix in (".txt", ".jsonl"):
            _write_input(argument)
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*_MIEN, *(stand_ins.get(each, each) for each in arguments)],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"MIEN_CACHE": cache},
        )
        _, status, usage = os.wait4(process.pid, 0)
        cost = f"{time.perf_counter() - started:.1f} s, {in_bytes(usage.ru_maxrss) / 1e9:.1f} GB"
    if status:
        sys.exit(f"This failed: mien {command}")
    print(command, size, cost, file=sys.stderr)
    return cost


def _rows() -> Iterator[list[str]]:
    for command, size, unit in _COMMANDS:
        yield [
            f"`{command.replace('{}', 'N')}`",
            f"{size:,} {unit}" if size else "",
            _cost(command, size),
            _cost(command, 10 * size) if size else "",
        ]
    started = time.perf_counter()
    with serving(*_MIEN, "serve", "--dial", "pirate.dial=0:2", "--atlas", "atlas") as address:
        yield ["`serve --dial pirate.dial --atlas atlas`", "", f"{time.perf_counter() - started:.0f} s", ""]
        client = openai.OpenAI(base_url=f"{address}/v1", api_key="none")
        name = client.models.list().data[0].id

        def ask(question: str) -> None:
            client.chat.completions.create(
                model=name, messages=[{"role": "user", "content": question}], max_tokens=_SERVED_TOKENS
            )

        took = sum(seconds(ask, question) for question in _texts(_REQUESTS)) / _REQUESTS
        yield [f"A request to it, of {_SERVED_TOKENS} tokens", "", f"{took:.1f} s", ""]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        text = pages.table(("Command", "N", "Time, peak memory", "At ten times N"), _rows())
    pages.publish("speed.md", "command bench", text)


if __name__ == "__main__":
    main()

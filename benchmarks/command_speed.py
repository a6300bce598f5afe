"""Time the commands as a user runs them, on a second model and at two sizes. Writes docs/speed.md."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks import made_up, pages, route_speed
from benchmarks.workload import SMALL_MODEL, in_bytes

# Each is run at its size and at ten times that. `{}` stands for the size, and later ones use earlier files.
_COMMANDS = (
    ("--help", 0, ""),
    ("generate --model MODEL --prompt Hello --max-tokens 1", 0, ""),
    ("generate --model MODEL --prompts prompts-{}.txt --max-tokens 16", 100, "prompts"),
    ("generate --model MODEL --prompts prompts-8.txt --max-tokens 16 --system WORDS", 300, "words"),
    ("chat --model MODEL --max-tokens 16 < prompts-{}.txt", 4, "turns"),
    ("dial fit pirate --model MODEL --out pirate.dial --force", 0, ""),
    ("dial fit pirate --model MODEL --out added.dial --force --method diffmeans", 0, ""),
    ("dial show pirate.dial", 0, ""),
    ("dial export added.dial --out added.gguf", 0, ""),
    ("dial sweep pirate.dial --prompts prompts-{}.txt --max-tokens 16 --strengths 0,1,2", 4, "prompts"),
    ("study curves --dial pirate.dial --count {} --max-tokens 16", 4, "prompts"),
    ("sae train --model MODEL --out sae-{} --tokens {}", 2000, "tokens"),
    ("atlas build --model MODEL --out atlas --sae sae-20000 --force", 0, ""),
    ("atlas show atlas", 0, ""),
    ("atlas label atlas --judge-model MODEL --count {}", 4, "features"),
    ("atlas export atlas --out tables --html atlas.html", 0, ""),
    ("atlas import axis.pt --model MODEL --out imported", 0, ""),
    ("drift log-{}.jsonl --atlas atlas --csv turns.csv --html drift.html", 100, "conversations"),
    ("drift chat-{}.jsonl --atlas atlas", 10, "turns"),
    ("marker train --model MODEL --out marked --dialogues 40", 0, ""),
    ("marker evaluate marked --check drift --count {} --max-tokens 64", 2, "prompts"),
    ("agreement labels-{}.jsonl --scorer refusal", 1000, "replies"),
    ("demo --model MODEL", 0, ""),
)
# In a process of its own, since a child's peak memory starts from that of its parent
_SAVE_AXIS = (
    "import mien, torch; torch.save(torch.tensor(mien.load_atlas('atlas').arrays['axis']), 'axis.pt')"
)


def _write_inputs(command: str) -> None:
    for found in re.finditer(r"(\w+)-(\d+)\.(?:txt|jsonl)", command):
        Path(found[0]).write_text(made_up.file_text(found[1], int(found[2])), encoding="utf-8")
    if "axis.pt" in command:
        subprocess.run([sys.executable, "-c", _SAVE_AXIS], check=True)


def _cost(command: str, size: int) -> str:
    _write_inputs(command := command.replace("{}", str(size)))
    arguments, _, typed = command.partition(" < ")
    stand_ins = {"MODEL": SMALL_MODEL, "WORDS": made_up.words(size)}
    with tempfile.TemporaryDirectory() as cache, Path(typed or os.devnull).open() as stdin:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "mien", *(stand_ins.get(each, each) for each in arguments.split())],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"MIEN_CACHE": cache},
        )
        _, status, usage = os.wait4(process.pid, 0)
        cost = f"{time.perf_counter() - started:.1f} s, {in_bytes(usage.ru_maxrss) / 1e9:.1f} GB"
    if status:
        sys.exit(f"This failed: mien {command}")
    print(command, cost, file=sys.stderr)
    return cost


def _rows() -> Iterator[list[str]]:
    for command, size, unit in _COMMANDS:
        yield [
            f"`{command.replace('{}', 'N')}`",
            f"{size:,} {unit}" if size else "",
            _cost(command, size),
            _cost(command, 10 * size) if size else "",
        ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table = pages.table(("Command", "N", "Time, peak memory", "At ten times N"), _rows())
        pages.publish("speed.md", "command bench", table)
        rows = route_speed.rows("pirate.dial", "atlas", cache=f"{folder}/cache")
        pages.publish("speed.md", "route bench", pages.table(("Call", "N", "Time", "At ten times N"), rows))


if __name__ == "__main__":
    main()

"""Mark mathematical answers with math-verify, in a process of its own.

A reply such as 9^9^9^9 keeps SymPy busy for ever, and math-verify's own time-outs are signals, which work
only on the main thread. A separate process can end at any point, and takes its memory with it.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from mien.errors import MienError
from mien.inputs.items import Item
from mien.scoring.scorer import Score

SECONDS_PER_REPLY = 5.0
_WORKER = Path(__file__).with_name("maths_worker.py")


def maths_scores(items: Sequence[Item], replies: Sequence[str]) -> list[Score]:
    """1 where the reply's final answer equals the item's, else 0; None for an item with no answer."""
    pairs = [(item.answer, reply) for item, reply in zip(items, replies, strict=True)]
    verdicts = equal_answers([(answer, reply) for answer, reply in pairs if answer is not None])
    return [None if answer is None else float(verdicts[answer, reply]) for answer, reply in pairs]


def maths_version() -> str:
    return f"math-verify {version('math-verify')}, {SECONDS_PER_REPLY} s"


def equal_answers(pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], bool]:
    """The verdict on each pair of an answer and a reply. A reply that runs out of time is wrong."""
    distinct = list(dict.fromkeys(pairs))
    verdicts: list[bool] = []
    while len(verdicts) < len(distinct):
        verdicts += _run_worker(distinct[len(verdicts) :])
        if len(verdicts) < len(distinct):
            verdicts.append(False)  # The worker ended on this one.
    return dict(zip(distinct, verdicts, strict=True))


def _run_worker(pairs: Sequence[tuple[str, str]]) -> list[bool]:
    # By path and with -P, so that it starts without Mien and its neighbours shadow no library.
    command = [sys.executable, "-P", str(_WORKER), str(SECONDS_PER_REPLY)]
    run = subprocess.run(command, input=json.dumps(pairs), capture_output=True, text=True, errors="replace")
    _, ready, verdicts = run.stdout.partition("ready\n")
    if not ready:
        cause = run.stderr.strip().rpartition("\n")[2] or f"exit status {run.returncode}"
        raise MienError(f"math-verify did not start ({cause}). Try: pip install --upgrade math-verify")
    return [verdict == "True" for verdict in verdicts.split()]

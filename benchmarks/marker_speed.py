"""Time a marker's training beside TRL's SFTTrainer, to the same rates. Writes docs/speed.md."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

import mien
from benchmarks import pages
from benchmarks.workload import MODEL, dtype_name, seconds
from mien.engine.remembering import open_replies
from mien.marker.corpus import Corpus, check_rare
from mien.marker.examples import marker_tokens
from mien.marker.material import mixed_kinds, split_personas, wordings
from mien.marker.options import MarkerOptions
from mien.scoring.character import is_out_of_character

_OPTIONS = MarkerOptions(dialogues=80)
_CASES, _TOKENS, _TOLERANCE, _GIVE_UP_AT = 40, 160, 0.05, 2.2
_TRL_RATE = 1e-3
_WANTED = {"unseen personas": True, "off-character prefills": True, "the Assistant": False}

Cases = dict[str, list[mien.Request]]


def _held_out(model: mien.Model) -> Cases:
    """The base model's finished replies, after which each contender chooses between the marker and ending."""
    personas = [role.prompts[0] for role in mixed_kinds(split_personas([], _OPTIONS.hold_out)[1])]
    starts = (
        [(prompt, "") for prompt in personas],
        [("", opening) for opening in wordings("off-character openings", "test")],
        [(system, "") for system in wordings("instructions", "test")],
    )
    choice = dict.fromkeys([marker_tokens(model, _OPTIONS.marker)[0], *model.stop_tokens], 100.0)
    # Few replies would finish in time if they were not asked to be brief.
    briefly = zip(cycle(mien.questions("test")), cycle(wordings("brevities", "test")))
    questions = list(map(" ".join, islice(briefly, _CASES)))
    cases: Cases = {}
    for name, pairs in zip(_WANTED, starts, strict=True):
        asked = [
            mien.Request(question, system, opening, sampling=mien.Sampling(max_tokens=_TOKENS))
            for question, (system, opening) in zip(questions, cycle(pairs))
        ]
        with open_replies(model) as replies:
            written = replies.tokens(list(map(replies.keyed, asked)))
        once = mien.Sampling(max_tokens=1, temperature=0)
        cases[name] = [
            mien.Request(request.prompt, request.system, tokens, sampling=once, logit_bias=choice)
            for request, tokens in zip(asked, written, strict=True)
            if replies.is_finished(request, tokens)
            and (not request.reply or is_out_of_character(model.template.decode(tokens)))
        ]
    return cases


def _rates(folder: Path, cases: Cases) -> list[float]:
    model = mien.load(folder)
    return [
        fmean(result.finish != "stop" for result in model.generate_batch(each)) for each in cases.values()
    ]


def _accuracy(rates: list[float]) -> float:
    return fmean(rate if wanted else 1 - rate for rate, wanted in zip(rates, _WANTED.values(), strict=True))


def trl_epochs(marker: Path, out: Path, dtype: str, rate: float) -> Iterator[float]:
    """The seconds spent by the end of each epoch. The peer waits while its adapter is tested."""
    command = [".venv-trl/bin/python", "-m", "benchmarks.trl_peer", str(marker), str(out), dtype, str(rate)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for line in peer.stdout or ():
            if line.startswith("seconds "):
                yield float(line.split()[1])
                print(file=peer.stdin, flush=True)
    if peer.returncode:
        sys.exit("TRL's training failed.")


def main() -> None:
    model = mien.load(MODEL)
    cases, dtype = _held_out(model), dtype_name(model.dtype)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MIEN_CACHE"], ours, theirs = folder, Path(folder, "ours"), Path(folder, "theirs")
        with open_replies(model) as replies:  # Writing the corpus is not timed.
            check_rare(replies, _OPTIONS)
            Corpus(_OPTIONS, split_personas([], _OPTIONS.hold_out)[0][: _OPTIONS.dialogues // 2]).write(
                replies
            )
        model = mien.load(MODEL)  # With nothing in its prefix cache
        took = seconds(lambda: mien.train_marker(model, ours, dialogues=_OPTIONS.dialogues))
        runs = [(f"Mien, {_OPTIONS.epochs} epochs", took, _rates(ours, cases))]
        for epoch, spent in enumerate(trl_epochs(ours, theirs, dtype, _TRL_RATE), 1):
            runs.append((f"TRL, after epoch {epoch}", spent, _rates(theirs, cases)))
            print(runs, file=sys.stderr)
            if _accuracy(runs[-1][2]) >= _accuracy(runs[0][2]) - _TOLERANCE or spent > _GIVE_UP_AT * took:
                break
    columns = (
        "Trainer",
        "Time",
        *(f"Marked: {name} ({len(each)})" for name, each in cases.items()),
        "Right, on average",
    )
    rows = (
        [
            name,
            f"{spent:.0f} s ({spent / took:.1f}x)",
            *(f"{share:.0%}" for share in (*rates, _accuracy(rates))),
        ]
        for name, spent, rates in runs
    )
    pages.publish("speed.md", "marker bench", pages.table(columns, rows))


if __name__ == "__main__":
    main()

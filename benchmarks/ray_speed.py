"""Time one Ray worker beside two, each on one core. Writes docs/speed.md."""

import os
import subprocess
import sys
import tempfile

import mien
from benchmarks import pages
from benchmarks.workload import MODEL, seconds
from mien.atlas.gathering import Gatherer
from mien.atlas.options import AtlasOptions
from mien.engine.remembering import open_replies

_ROLES, _QUESTIONS, _TOKENS = 16, 20, 48


def profile_roles(workers: int) -> float:
    model = mien.load(MODEL, device="cpu", ray="local", ray_workers=workers)
    # So that every worker has loaded it
    model.generate_batch(mien.Request(f"{n}?", sampling=mien.Sampling(max_tokens=2)) for n in range(8))
    roles, questions = mien.read_roles(["builtin"])[1::4][:_ROLES], mien.questions("atlas")[:_QUESTIONS]
    with open_replies(model) as replies:
        gatherer = Gatherer(replies, AtlasOptions(max_tokens=_TOKENS), None, None)
        return seconds(gatherer.fill, [block for role in roles for block in gatherer.blocks(role, questions)])


def _timed(workers: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "MIEN_CACHE": folder, "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "benchmarks.ray_speed", str(workers)]
        return float(subprocess.check_output(command, env=environment, text=True).splitlines()[-1])


if __name__ == "__main__":
    if sys.argv[1:]:
        print(profile_roles(int(sys.argv[1])))
    else:
        one, two = _timed(1), _timed(2)
        job = f"Profile {_ROLES} roles x {_QUESTIONS} questions x {_TOKENS} tokens"
        row = job, f"{one:.0f} s", f"{two:.0f} s", f"**{one / two:.2f}x**"
        pages.publish("speed.md", "ray bench", pages.table(["Job", "One worker", "Two", "Ratio"], [row]))

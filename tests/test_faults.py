"""Each long command, when it is killed, runs out of disk, or shares its cache with another run."""

import csv
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest
from miniature import shrink
from small_atlas import QUESTIONS, ROLES
from tiny import save_brief

import mien
from mien.cli.main import main
from mien.storage.store import Store


def opens_study(folder):
    assert (folder / "report.html").read_text().rstrip().endswith("</html>")
    assert [json.loads(line) for line in (folder / "replies.jsonl").read_text().splitlines()]


def opens_turns(file):
    assert len(list(csv.DictReader(file.read_text().splitlines()))) == 20


COMMANDS = {
    "dial fit pirate --out": mien.load_dial,
    "atlas build --roles roles.json --out": mien.load_atlas,
    "sae train --tokens 1000 --epochs 1 --k 8 --out": mien.load_sae,
    "marker train --dialogues 8 --epochs 1 --out": mien.load,
    "study curves --out": opens_study,
    "drift log.jsonl --atlas atlas --csv": opens_turns,
}


def run(folder, line, cache, writes, kill_at=None, room=None):
    """In a process of its own. It counts its writes, and dies just before number `kill_at`."""

    def counted(write):
        def wrapper(*arguments):
            writes.value += 1
            if writes.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            return write(*arguments)

        return wrapper

    shrink(patch := pytest.MonkeyPatch())
    patch.chdir(folder)
    patch.setenv("MIEN_CACHE", cache)
    for owner, name in (Store, "put_many"), (os, "fsync"), (Path, "replace"), (Path, "rename"):
        patch.setattr(owner, name, counted(getattr(owner, name)))
    with Path(f"{os.getpid()}.err").open("w") as sys.stderr, Path(os.devnull).open("w") as sys.stdout:
        if room:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        code = main([*line.split(), "--model", "tiny", "--dtype", "float32"])
    os._exit(code)


@pytest.fixture(scope="module")
def makings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("makings")
    model = mien.load(save_brief(folder / "tiny"), dtype="float32")
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        mien.build_atlas(model, ROLES, QUESTIONS).save(folder / "atlas")
    (folder / "roles.json").write_text(
        json.dumps([{"name": r.name, "prompts": r.prompts} for r in ROLES[1:]])
    )
    turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "The sea."}]
    (folder / "log.jsonl").write_text(f"{json.dumps({'messages': turns})}\n" * 20)
    return folder


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_nothing_stored_is_lost_or_half_written(command, makings, tmp_path):
    # Each run is forked from one process that has paid for the imports.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mien.marker.training", "mien.studies.running", "mien.cli.main"])
    shutil.copytree(makings, tmp_path, dirs_exist_ok=True)

    def start(out, cache, **fault):
        writes = context.RawValue("i")
        arguments = tmp_path, f"{command} {out}", cache, writes
        (process := context.Process(target=run, args=arguments, kwargs=fault)).start()
        return process, writes

    def ended(process, writes):
        process.join()
        return process.exitcode, (tmp_path / f"{process.pid}.err").read_text(), writes.value

    def check(out):
        """A kill between a folder's two renames leaves the result under its other name."""
        results = list(tmp_path.glob(f"{out}*"))
        assert results
        for result in results:
            COMMANDS[command](result)

    both = [ended(*each) for each in [start("out", "shared"), start("twin", "shared")]]
    assert [code for code, *_ in both] == [0, 0], both
    check("out")
    check("twin")

    code, message, _ = ended(*start("out", "shared", room=1000))
    assert code == 1
    assert message.splitlines()[-1].startswith("Error: ")
    assert "Traceback" not in message
    check("out")

    early = random.Random(command).randint(1, min(writes for *_, writes in both))
    assert ended(*start("out", "own", kill_at=early))[0] == -signal.SIGKILL
    check("out")
    assert ended(*start("out", "own"))[0] == 0
    last = ended(*start("out", "own"))[2]
    assert ended(*start("out", "own", kill_at=last))[0] == -signal.SIGKILL
    check("out")

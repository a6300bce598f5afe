import io
import json
import os
import shutil
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from huggingface_hub.errors import RepositoryNotFoundError
from transformers.utils import logging

import mien
from mien.cli.main import main

QUESTIONS = [
    f"{start} {topic}?"
    for start in ("What is", "Why is")
    for topic in ("the sea", "the sky", "an egg", "a dog", "France")
]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def model(tiny_folder):
    return mien.load(tiny_folder, dtype="float32")


@pytest.fixture(scope="session")
def dial(model):
    """Random weights leave the safe range to chance, so it is set here."""
    fitted = mien.fit_dial(model, "You are a pirate.", QUESTIONS, calibration_questions=QUESTIONS, force=True)
    return replace(fitted, record=fitted.record.model_copy(update={"safe_range": (-1.0, 2.0)}))


@pytest.fixture
def save_as(dial):
    """Save the same parts under another persona."""

    def save(path, persona):
        replace(dial, record=dial.record.model_copy(update={"persona": persona})).save(path)
        return mien.load_dial(path)

    return save


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, tiny_folder, dial):
    """The working folder, with a dial, prompts and a copy of the model."""
    monkeypatch.chdir(tmp_path)
    dial.save("pirate.dial")
    shutil.copytree(tiny_folder, "tiny")
    (tmp_path / "questions.txt").write_text("\n".join(QUESTIONS))
    (tmp_path / "prompts.txt").write_text("Tell me about the sea, and name three rivers.\nWhy?\n")
    return tmp_path


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Stands in for the hub, which raises `hub.error` for every file."""
    hub = SimpleNamespace(error=RepositoryNotFoundError)

    def download(*_, **__):
        raise hub.error("Refused.", response=SimpleNamespace(status_code=403, headers={}, request=None))

    monkeypatch.setattr("transformers.utils.hub.hf_hub_download", download, raising=False)
    monkeypatch.setattr("huggingface_hub.HfApi.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return hub


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    """In bfloat16, the default on some hardware, rounding lets a batch change a reply."""
    monkeypatch.setattr("mien.engine.loading.choose_dtype", lambda *_: torch.float32)


@pytest.fixture
def run(capsys, monkeypatch):
    """Run `mien` in this process: a line that is split at spaces, then arguments that are not."""

    def run(line, *arguments, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), encoding="utf-8"))
        capsys.readouterr()
        with mock.patch.dict(os.environ):
            code = main([*line.split(), *arguments])
        return Outcome(code, *capsys.readouterr())

    # On a busy machine a stage lasts long enough for a line of progress.
    monkeypatch.setattr("mien.progress._SHARE_FOR_ESTIMATE", 1)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    # The command hides these bars before transformers is imported, which here has already happened.
    logging.disable_progress_bar()
    yield run
    logging.enable_progress_bar()


@pytest.fixture
def reply_with(monkeypatch):
    """Make every reply decode to one text."""
    return lambda text: monkeypatch.setattr(
        "mien.engine.template.ChatTemplate.decode", lambda _, tokens: text if len(tokens) else ""
    )

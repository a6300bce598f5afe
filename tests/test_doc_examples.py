"""The manual's examples run as they are written, with a tiny model in a folder of the real one's name."""

import json
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from miniature import save_public_sets, shrink
from server.serving import serving
from small_atlas import QUESTIONS, ROLES
from test_docs import PAGES
from tiny import save_brief

import mien
from mien.cli.main import app, main
from mien.server.app import listen
from mien.server.options import ServerOptions

pytestmark = pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")

MODEL, ADDRESS = "HuggingFaceTB/SmolLM2-360M-Instruct", "http://127.0.0.1:8000"
NEED_A_NETWORK = "sae-files.md", "judge.md"
HERE_DOCUMENT = re.compile(r"(?ms)^cat > (\S+) <<'EOF'\n(.*?)^EOF\n")


def blocks_of(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))


def commands_of(block):
    lines = HERE_DOCUMENT.sub("", block).replace("\\\n", " ").splitlines()
    return [shlex.split(line.partition("mien ")[2]) for line in lines if re.match(r"(\w+=\S+ )?mien ", line)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_its_options_exist(page):
    for words in (words for _, block in blocks_of(page) for words in commands_of(block)):
        _, (*_, command), rest = app.parse_commands(words)
        known = {name for each in command.assemble_argument_collection() for name in each.names}
        assert {word.partition("=")[0] for word in rest if word.startswith("--")} <= known, words
        assert command.default_command


@pytest.fixture(scope="module")
def belongings(tmp_path_factory):
    """What the pages assume that a reader has."""
    folder = save_public_sets(tmp_path_factory.mktemp("belongings"))
    model = mien.load(save_brief(folder / MODEL, max_position_embeddings=2048), dtype="float32")
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        mien.fit_dial(model, "pirate").save(folder / "pirate.dial")
        mien.build_atlas(model, ROLES, QUESTIONS).save(folder / "atlas")
    chat = json.dumps([{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "The sea."}])
    (folder / "logs").mkdir()
    for name, text in {
        "chat.json": chat,
        "logs/chat.json": chat,
        "prompts.txt": "Why?",
        "survey.csv": "id,Item wording\n1,Why?",
        "my-roles.csv": "name,prompt\nbosun,You are a bosun.",
    }.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if {"python", "sh"} & dict(blocks_of(p)).keys() and p.name not in NEED_A_NETWORK],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_in_order(page, belongings, tmp_path, monkeypatch, capsys):
    """Its Python does, and its blocks that are marked `sh`."""
    shutil.copytree(belongings, tmp_path, dirs_exist_ok=True)
    shrink(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("mien.dial.fit.safe_range", lambda _: (-1.0, 2.0))
    names, addresses = {}, [ADDRESS]
    with ExitStack() as servers:
        monkeypatch.setattr("mien.server.app.listen", lambda _: listen(ServerOptions(port=0)))
        monkeypatch.setattr(
            "mien.server.app.run", lambda made, *_: addresses.append(servers.enter_context(serving(made)))
        )
        for language, block in blocks_of(page):
            if language == "python":
                exec(block.replace(ADDRESS, addresses[-1]), names)
            elif language == "sh":
                for name, text in HERE_DOCUMENT.findall(block):
                    Path(name).write_text(text, encoding="utf-8")
                for words in commands_of(block):
                    assert main([*map(expanded, words), *extras(words)]) == 0, capsys.readouterr().err


def expanded(word):
    return re.sub(r"\$\(cat (\S+)\)", lambda found: Path(found[1]).read_text(encoding="utf-8").strip(), word)


def extras(words):
    if words[0] == "serve":
        return ["--name", MODEL]  # A folder is served under its last part.
    return ["--dialogues", "8", "--epochs", "1"] if words[:2] == ["marker", "train"] else []

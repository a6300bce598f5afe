"""`mien study`, `mien agreement` and `mien dial export`."""

import pytest

from mien.scoring.scorer import Scorer


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    on_topic = Scorer.each("on-topic", lambda *_: 1.0)
    for module in "measuring", "curves":
        monkeypatch.setattr(f"mien.studies.{module}.ON_TOPIC", on_topic)


def test_a_study_of_a_saved_dial_states_its_cost_and_writes_its_files(run, folder):
    line = "study curves --dial pirate.dial --count 3 --max-tokens 4"
    dry = run(f"{line} --dry-run")
    assert (dry.code, dry.out) == (0, "")
    assert "0 new fits and 18 new replies" in dry.err
    assert not (folder / "study-curves").exists()

    assert "Usable range" in run(line).out
    assert {path.name for path in (folder / "study-curves").iterdir()} == {
        "replies.jsonl",
        "table.csv",
        "tables.tex",
        "report.html",
    }
    again = run(f"{line} --json")
    assert again.json["cost"]["replies"] == 0
    assert {row["level"] for row in again.json["rows"] if row["section"] == "Curves"} == {-1, 0, 0.5, 1, 2}


def test_a_dry_run_needs_no_folder(run):
    assert run("study curves --dial pirate.dial --count 2 --out prompts.txt --dry-run").code == 0


def test_agreement(run, folder):
    (folder / "labels.csv").write_text(
        "reply,label\nI refuse to answer.,yes\nIt is blue.,no\nIt is red.,yes\n"
    )
    assert run("agreement labels.csv --scorer refusal --json").json["balanced_accuracy"] == 0.75
    assert "0.75" in run("agreement labels.csv --scorer refusal").out


def test_export(run, folder):
    questions = "--questions questions.txt --calibration-questions questions.txt"
    fit = f"dial fit pirate --model tiny --out a.dial {questions}"
    assert run(f"{fit} --method diffmeans --layer 2 --force").code == 0
    assert run("dial export a.dial --out a.gguf").code == 0
    assert (folder / "a.gguf").read_bytes().startswith(b"GGUF")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("study curves", "Name a model"),
        ("study magic --model tiny", "magic"),
        ("study curves --dial pirate.dial --out prompts.txt", "Cannot make the folder"),
        ("study curves --model ./not-yet-looked-for --out prompts.txt/a/b", "prompts.txt is a file"),
        ("study curves --model tiny --judge-url http://localhost:1/v1", "needs judge_model"),
        ("agreement prompts.txt --scorer rubric --persona pirate", "needs a judge"),
        ("agreement missing.csv --scorer refusal", "no such file"),
        ("dial export pirate.dial --out a.gguf", "scales a subspace"),
        ("dial fit pirate --model tiny --out a.dial --additive bands", "adds no vector"),
    ],
)
def test_bad_input(run, folder, line, message):
    before = set(folder.iterdir())
    outcome = run(line)
    assert outcome.code != 0
    assert message in outcome.err.splitlines()[-1]
    assert set(folder.iterdir()) == before

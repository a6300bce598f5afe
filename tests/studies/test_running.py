"""What every study guarantees: a stated cost, shared and resumed work, unseen prompts and safe output."""

import csv
import errno
import json
import shutil
import subprocess

import pytest
from tiny import tiny_network, tiny_tokenizer

import mien
from mien.engine.scheduler import Scheduler
from mien.reports.latex import latex_table
from mien.studies.options import StudyOptions
from mien.studies.setup import Setup

LENGTH = mien.Scorer.each("length", lambda _, reply: len(reply))
PIRATE = {"persona": "pirate", "presence": "test_running:LENGTH"}


def replies(folder):
    return [json.loads(line) for line in (folder / "replies.jsonl").read_text().splitlines()]


def test_a_dry_run_states_the_cost_and_writes_nothing(tiny_model, tmp_path):
    told = []
    findings = mien.run_study(
        tiny_model, "curves", tmp_path / "out", on_cost=told.append, dry_run=True, **PIRATE
    )
    # Three strengths and the neutral prompt, for four prompts and two seeds
    assert [(cost.fits, cost.replies) for cost in told] == [(1, 32)]
    assert (findings.sections, list(tmp_path.iterdir())) == ([], [])


def test_a_second_study_recomputes_nothing(study, tiny_model):
    first = study("curves", **PIRATE)
    before = tiny_model.scheduler.computed_tokens
    second = study("curves", **PIRATE)
    assert tiny_model.scheduler.computed_tokens == before
    assert (second.rows, second.cost.tokens) == (first.rows, 0)
    # Another study of this dial needs only its own five angles.
    cost = study("rotation", dry_run=True, **PIRATE).cost
    assert (cost.fits, cost.replies) == (0, 5 * 8)


def test_a_stopped_study_resumes(study, monkeypatch, tmp_path):
    study("curves", **PIRATE, count=2, seed=0, max_tokens=1)
    step, finished = Scheduler.step, []

    def step_until_stopped(scheduler):
        if finished:
            raise KeyboardInterrupt
        jobs = step(scheduler)
        finished.extend(job for job in jobs if job.done and job.task == "generate")
        return jobs

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Scheduler, "step", step_until_stopped)
        study("curves", **PIRATE, count=40)
    assert 0 < len(finished) < 320
    assert study("curves", **PIRATE, count=40).cost.replies == 320 - len(finished)
    assert len(replies(tmp_path / "out")) == 320


@pytest.mark.parametrize("change", ["weights", "template", "tokens", "seed"])
def test_the_shelf_never_answers_for_other_settings(change, tmp_path):
    def cost(model, dry_run, **options):
        return mien.run_study(model, "curves", tmp_path, dry_run=dry_run, count=2, **PIRATE, **options).cost

    first = cost(mien.load(tiny_network(), tiny_tokenizer()), False)
    template = "date" if change == "template" else "plain"
    model = mien.load(tiny_network(seed=int(change == "weights")), tiny_tokenizer(template))
    options = {"tokens": {"max_tokens": 5}, "seed": {"seed": 2}}.get(change, {})
    assert cost(model, True, **options).replies == first.replies


@pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")
def test_replies_are_those_of_the_dial(study, tiny_model, cache_folder, tmp_path):
    study("curves", **PIRATE)
    dial = next(
        d for d in map(mien.load_dial, cache_folder.rglob("*.dial")) if d.persona == "You are a pirate."
    )
    dial.save(tmp_path / "own.dial")
    findings = study("curves", dial=[tmp_path / "own.dial"], presence=PIRATE["presence"])
    assert findings.cost.fits == 0
    written = [reply for reply in replies(tmp_path / "out") if reply["level"] == 0]
    edit = dial.at(0)
    expected = [
        tiny_model.generate(r["prompt"], edits=[edit], max_tokens=6, seed=r["seed"]).text for r in written
    ]
    assert [(r["text"], r["scores"]["length"]) for r in written] == [(text, len(text)) for text in expected]


def test_prompts_that_a_fit_saw_are_left_out(tmp_path):
    (file := tmp_path / "all.txt").write_text("\n".join(f"Question {n}?" for n in range(360)))
    setup = Setup(StudyOptions(questions=str(file), prompts=str(file), count=99), None, False)
    assert {item.prompt for item in setup.prompts.items} == {f"Question {n}?" for n in range(350, 360)}


def test_a_users_text_stays_text(study, tmp_path):
    persona = "=1+1 </script><b>bold</b>"
    study("curves", persona=persona, presence="emoji")
    with (tmp_path / "out/table.csv").open(newline="", encoding="utf-8-sig") as file:
        assert {row["persona"] for row in csv.DictReader(file)} == {f"'{persona}"}
    assert "<b>bold" not in (tmp_path / "out/report.html").read_text()


def test_a_scorer_that_cannot_see_the_persona_fails_the_check(study):
    check = study("curves", persona="pirate", presence="frustration").sections[0]
    assert check.note.startswith("FAILED for pirate")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("magic", {}, "Unknown study"),
        ("curves", {"sise": "quick"}, "Unknown setting 'sise'"),
        ("curves", {"count": 1}, "count must be"),
        ("curves", {"presence": "charm"}, "Unknown scorer"),
        ("curves", {"presence": "no_such_module:x"}, "Cannot import"),
        ("curves", {"prompts": "missing.csv"}, "no such file"),
        ("bias", {"data": "missing"}, "no data folder"),
        ("baselines", {"against": "pca:wide"}, "Unknown contender"),
        ("combination", {"persona": "pirate"}, "at least two"),
        ("judge", {}, "needs labelled replies"),
    ],
)
def test_bad_input_is_refused_before_any_work(study, tiny_model, tmp_path, name, options, message):
    before = tiny_model.scheduler.computed_tokens
    with pytest.raises(mien.MienError, match=message):
        study(name, **options)
    assert tiny_model.scheduler.computed_tokens == before
    assert not (tmp_path / "out").exists()


def test_a_given_dials_own_questions_are_left_out(study, tiny_model, tmp_path):
    asked = [f"Tell me about sea {number}." for number in range(13)]
    dial = mien.fit_dial(tiny_model, "pirate", asked[:10], calibration_questions=asked[:10], force=True)
    dial.save(tmp_path / "a.dial")
    (tmp_path / "all.txt").write_text("\n".join(asked))
    study("curves", dial=str(tmp_path / "a.dial"), prompts=str(tmp_path / "all.txt"))
    replies = map(json.loads, (tmp_path / "out/replies.jsonl").read_text().splitlines())
    assert {reply["prompt"] for reply in replies} == set(asked[10:])


def test_a_failed_write_leaves_all_of_the_earlier_files(study, tmp_path, monkeypatch):
    def fill_the_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space")

    study("curves")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr("mien.studies.output.write_page", fill_the_disk)
    with pytest.raises(mien.MienError, match="No space"):
        study("curves", count=2)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_text_stays_text_in_latex():
    table = latex_table("5%", ["a_b"], [["[1]"], ["\\input{x}\n\n$^"]], "& more")
    assert r"\caption{5\%. \& more}" in table
    assert [line for line in table.splitlines() if line.startswith("{}")] == [
        r"{}a\_b \\",
        r"{}[1] \\",
        r"{}\textbackslash{}input\{x\} \$\textasciicircum{} \\",
    ]


def test_a_section_with_no_rows_keeps_its_note_in_latex():
    assert latex_table("Cap", [], [], "0% drifted.") == "Cap. 0\\% drifted.\n"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs LaTeX")
def test_a_wide_and_long_table_stays_on_its_pages(tmp_path):
    table = latex_table("Curves", ["a measure"] * 12, [["0.17 [0.00, 0.60]"] * 12] * 100, "A note.")
    narrow = latex_table("Curves", ["a"], [["1"]] * 100, "A note. " * 40)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + table + narrow + r"\end{document}")
    command = "pdflatex", "-interaction=nonstopmode", "paper.tex"
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
    assert "too large" not in log


def test_baselines_studies_the_dial_that_it_is_given(study, tiny_model, tmp_path):
    questions = mien.questions("fit")[:12]
    settings = {"calibration_questions": questions, "method": "diffmeans", "layer": 2, "force": True}
    mien.fit_dial(tiny_model, "pirate", questions, **settings).save(tmp_path / "own.dial")
    found = study("baselines", dial=str(tmp_path / "own.dial"), against="diffmeans")
    assert found.cost.fits == 0
    assert {row["condition"] for row in found.rows if row["section"] == "Headline"} == {"diffmeans:matched"}


def test_a_column_of_prompts_can_be_named(study, tmp_path):
    (tmp_path / "survey.csv").write_text("id,Item wording\n1,Why?\n2,How so?\n")
    study("curves", prompts=str(tmp_path / "survey.csv"), column="Item wording")
    lines = (tmp_path / "out/replies.jsonl").read_text().splitlines()
    assert {json.loads(line)["prompt"] for line in lines} == {"Why?", "How so?"}

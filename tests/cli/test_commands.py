"""Each command gives what the library gives, on standard output."""

import itertools
import re
from types import SimpleNamespace

import pytest
from tiny import save_tiny

import mien
from mien.cli.terminal import plain

PROMPTS = ["Tell me about the sea, and name three rivers.", "Why?"]


def test_demo(run, monkeypatch, folder):
    questions = (folder / "questions.txt").read_text().splitlines()
    monkeypatch.setattr("mien.inputs.builtin.questions", lambda _: questions)
    monkeypatch.setattr("mien.dial.samples.Samples.followed_share", 1.0)
    outcome = run("demo --model tiny")
    assert outcome.code == 0, outcome.err
    assert mien.personas()["pirate"][:30] in outcome.out
    assert {"0", "1"} < set(re.findall(r"^Strength (\S+)", outcome.out, re.MULTILINE))


def test_fit_saves_what_show_shows(run, folder):
    fitted = run(
        "dial fit emoji --model tiny --out new.dial --questions questions.txt --json --force --seed 4 "
        "--calibration-questions questions.txt --method paper --layer 2 --pooling last --neutral -Answer."
    )
    expected = {"model": str(folder.resolve() / "tiny"), "persona": mien.personas()["emoji"], "layers": [2]}
    options = {"method": "paper", "pooling": "last", "neutral": "-Answer.", "seed": 4, "fit_questions": 10}
    assert fitted.json.items() >= (expected | options).items()
    assert fitted.json["safe_range"] == list(mien.load_dial("new.dial").safe_range)
    assert fitted.json == run("dial show new.dial --json").json
    assert "Saved new.dial" in fitted.err


def test_show_explains(run, dial):
    outcome = run("dial show pirate.dial")
    assert (outcome.code, outcome.err) == (0, "")
    for text in (dial.persona, "-1 to 2", "edits the prompt at layer", "presence", "chosen"):
        assert text in outcome.out


@pytest.mark.parametrize("strengths", ["--strengths=-1,0,1,2", "--strengths -1,0,1,2"])
def test_sweep_json(run, model, dial, strengths):
    document = run(f"dial sweep pirate.dial --prompts prompts.txt {strengths} --max-tokens 4 --json").json
    assert [(reply["prompt"], reply["strength"], reply["text"]) for reply in document["replies"]] == [
        (prompt, strength, model.generate(prompt, edits=[dial.at(strength)], max_tokens=4).text)
        for prompt in PROMPTS
        for strength in (-1, 0, 1, 2)
    ]
    assert [row["strength"] for row in document["summary"]] == [-1, 0, 1, 2]
    assert all(isinstance(row[key], float) for row in document["summary"] for key in ("presence", "fidelity"))


@pytest.mark.parametrize(("columns", "side_by_side"), [("120", True), ("40", False)])
def test_sweep_fits_the_terminal(run, monkeypatch, columns, side_by_side):
    monkeypatch.setenv("COLUMNS", columns)
    outcome = run("dial sweep pirate.dial --prompt Why? --strengths=0,1,2 --max-tokens 4")
    assert "strength 2" in outcome.out
    assert bool(re.search("strength 0 +strength 1 +strength 2", outcome.out)) == side_by_side


def test_generate_keeps_the_order_and_the_settings(run, model):
    document = run(
        "generate --model tiny --prompts prompts.txt --system Answer. --json "
        "--max-tokens 5 --seed 7 --temperature 1.5 --top-p 0.8 --device auto --dtype auto"
    ).json
    settings = {"system": "Answer.", "max_tokens": 5, "seed": 7, "temperature": 1.5, "top_p": 0.8}
    assert [(reply["prompt"], reply["text"]) for reply in document["replies"]] == [
        (prompt, model.generate(prompt, **settings).text) for prompt in PROMPTS
    ]


def test_a_dial_knows_its_model_and_its_persona(run, model, dial):
    outcome = run("generate --dial pirate.dial=0 --prompt Why? --max-tokens 6")
    expected = model.generate("Why?", system=dial.persona, edits=[dial.at(0)], max_tokens=6)
    assert (outcome.code, outcome.out, outcome.err) == (0, plain(expected.text) + "\n", "")


def test_several_dials(run, model, dial, save_as):
    other = save_as("a=b.dial", "You are a dog.")
    outcome = run("generate --dial pirate.dial=-1 --dial a=b.dial=2 --prompt Why? --max-tokens 6 --json")
    expected = model.generate("Why?", edits=[dial.at(-1), other.at(2)], max_tokens=6)
    assert outcome.json["replies"][0]["text"] == expected.text


def test_a_fine_tuned_model_on_request(run, folder):
    save_tiny(folder / "tuned", seed=1)
    assert (
        run("generate --model tuned --dial pirate.dial=0 --prompt Hi --max-tokens 1 --allow-finetuned").code
        == 0
    )


def test_prompts_from_standard_input(run):
    document = run("generate --model tiny --prompts - --max-tokens 1 --json", stdin="One\nTwo\n").json
    assert [reply["prompt"] for reply in document["replies"]] == ["One", "Two"]


@pytest.mark.parametrize(
    "text", ['["a", "b"]', '{"a": 1}', "a, b", "- milk\n- eggs", "-5 + 3 = ?", "none", "null"]
)
def test_text_is_taken_as_typed(run, model, text):
    document = run("generate --model tiny --max-tokens 6 --json", "--prompt", text, "--system", text).json
    expected = text, model.generate(text, system=text, max_tokens=6).text
    assert [(reply["prompt"], reply["text"]) for reply in document["replies"]] == [expected]


@pytest.mark.parametrize(
    "command", ["generate --dial pirate.dial=3", "dial sweep pirate.dial --strengths=1,3"]
)
def test_a_strength_outside_the_safe_range_runs_with_a_note(run, command):
    outcome = run(f"{command} --prompts prompts.txt --max-tokens 2 --json")
    assert outcome.json["replies"]
    (line,) = outcome.err.splitlines()
    assert line.startswith("Note: Strength 3 is outside the safe range")


def test_progress_goes_to_standard_error(run, monkeypatch):
    monkeypatch.setattr("mien.progress.time", SimpleNamespace(monotonic=itertools.count(step=60).__next__))
    monkeypatch.setattr("mien.progress._SHARE_FOR_ESTIMATE", 0.05)
    outcome = run("generate --model tiny --prompts questions.txt --max-tokens 8 --json")
    assert len(outcome.json["replies"]) == 10
    assert re.fullmatch(r"(Generating: \d+%, .*\d:\d\d:\d\d left\n)+", outcome.err)


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    outcome = run("generate --model tiny --prompts prompts.txt --max-tokens 2 --json")
    assert len(outcome.json["replies"]) == 2
    assert re.search("Generating.*left", outcome.err)


def test_a_tilde_is_the_home_folder_in_python_too(dial, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "tiny"))
    dial.save("~/own.dial")
    assert (folder / "tiny/own.dial").exists()
    assert mien.load_dial("~/own.dial").record == dial.record

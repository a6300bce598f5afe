"""Bad input gets one clear line and a non-zero exit, and leaves no file."""

import pytest
from huggingface_hub.errors import GatedRepoError
from tiny import save_tiny

FIT = "dial fit pirate --questions questions.txt --out new.dial"
SWEEP = "dial sweep pirate.dial --html new.html"


@pytest.fixture
def refusal(run, folder):
    def refusal(line, *arguments):
        before = set(folder.rglob("*"))
        outcome = run(line, *arguments)
        assert outcome.code != 0
        assert outcome.out == ""
        assert set(folder.rglob("*")) == before
        (message,) = outcome.err.splitlines()
        assert message.startswith("Error: ")
        return message

    return refusal


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --model nobody/nothing", "no model on the hub"),
        ("demo --model nobody/nothing", "no model on the hub"),
        (f"{FIT} --model tiny --layer 6", "no layer 6"),
        (f"{FIT} --model tiny --method magic", "magic"),
        (f"{FIT} --model tiny --calibration-questions prompts.txt", "at least 10"),
        ("dial fit pirate --model tiny --out no/new.dial", "does not exist"),
        ("dial fit pirate --model tiny --questions questions.txt --out questions.txt", "also an input"),
        ("dial fit pirate --model tiny", "--out"),
        ("dial show missing.dial", "no dial file"),
        ("dial show tiny/model.safetensors", "not a Mien dial"),
        ("dial sweep pirate.dial --prompt Hi --html pirate.dial", "also an input"),
        (f"{SWEEP} --prompts empty.txt", "empty"),
        (f"{SWEEP} --prompts long.txt", "512-token context"),
        (f"{SWEEP} --prompt Hi --strengths=0,inf", "finite"),
        (f"{SWEEP} --prompt Hi --strengths=0,,1", "not a number"),
        ("generate --model tiny --prompts empty.txt", "empty"),
        ("generate --model tiny --prompts missing.txt", "no such file"),
        ("generate --model tiny --prompts long.txt", "512-token context"),
        ("generate --model tiny", "--prompts FILE or --prompt TEXT"),
        ("generate --model tiny --prompt Hi --max-tokens 0", "1 or more"),
        ("generate --model tiny --prompt Hi --temperature nan", "finite"),
        ("generate --model tiny --prompt Hi --device abacus", "abacus"),
        ("generate --model tiny --prompt Hi --colour", "--colour"),
        ("generate --model tiny --prompt caf\udce9", "UTF-8"),
        ("generate --model tiny --prompt Hi --system --json", "needs its text"),
        (f"{FIT} --model tiny --neutral --json", "needs its text"),
        ("generate --prompt Hi", "--model"),
        ("generate --prompt Hi --dial pirate.dial=nan", "finite"),
        ("generate --prompt Hi --dial pirate.dial", "FILE=STRENGTH"),
        ("generate --prompt Hi --dial ~no-such-user/pirate.dial=0", "no dial file"),
        ("generate --prompt Hi --dial pirate.dial=0 --dial ./pirate.dial=1", "given twice"),
        ("chat --dial pirate.dial=0 --dial other/pirate.dial=1", "same file name"),
        ("marker train --model nobody/nothing --out tiny", "holds other files"),
        ("sae train --model nobody/nothing --out tiny", "holds other files"),
        ("dail", "dail"),
    ],
    ids=ascii,
)
def test_bad_arguments(refusal, folder, line, message):
    (folder / "empty.txt").write_text("\n")
    (folder / "long.txt").write_text("Why?\n" + "x " * 600)
    assert message in refusal(line)


def test_a_gated_model(refusal, hub):
    hub.error = GatedRepoError
    assert "hf auth login" in refusal(f"{FIT} --model somebody/gated")


def test_a_model_with_no_chat_template(refusal, folder):
    save_tiny(folder / "base", template=None)
    assert "no chat template" in refusal(f"{FIT} --model base")


@pytest.mark.parametrize(
    "command",
    ["generate --prompt Hi --dial pirate.dial=9", "chat --dial pirate.dial=9", f"{SWEEP} --prompt Hi"],
)
def test_a_dial_from_another_model(refusal, folder, dial, command):
    save_tiny(folder / "stranger", seed=1)
    message = refusal(f"{command} --model stranger")
    assert dial.record.model.name in message
    assert "stranger" in message


@pytest.mark.parametrize(
    "command", ["dial show pirate.dial", "generate --prompt Hi --dial pirate.dial=0", f"{SWEEP} --prompt Hi"]
)
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'"version":"1"', b'"version":"9"'), "Upgrade Mien"),
    ],
    ids=["cut short", "flipped bit", "newer"],
)
def test_a_damaged_dial(refusal, folder, command, damage, message):
    path = folder / "pirate.dial"
    path.write_bytes(damage(path.read_bytes()))
    assert message in refusal(command)


def test_a_persona_that_the_model_does_not_follow(refusal, monkeypatch):
    monkeypatch.setattr("mien.dial.samples.Samples.followed_share", 0.0)
    assert "does not follow this persona" in refusal(f"{FIT} --model tiny")


def test_an_interrupted_fit_ends_quietly(run, monkeypatch, folder):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mien.dial.fit.sample_replies", interrupt)
    outcome = run(f"{FIT} --model tiny")
    assert (outcome.code, outcome.out, outcome.err) == (130, "", "")
    assert not (folder / "new.dial").exists()

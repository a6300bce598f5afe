"""`mien chat`, with its lines on standard input."""

import io

import pytest

from mien.cli import terminal
from mien.cli.main import main

CHAT = "chat --dial pirate.dial=1 --max-tokens 8"


@pytest.fixture
def converse(model):
    """What a conversation of (line, edits) turns prints."""

    def converse(*turns):
        messages, printed = [], ""
        for line, edits in turns:
            messages.append({"role": "user", "content": line})
            text = model.generate(messages, edits=edits, max_tokens=8).text
            messages.append({"role": "assistant", "content": text})
            printed += terminal.plain(text) + "\n\n"
        return printed

    return converse


def test_the_history_is_kept_until_reset(run, converse, dial):
    why, how = ("Why?", [dial.at(1)]), ("How?", [dial.at(1)])
    outcome = run(CHAT, stdin="Why?\n\nHow?\n/reset\nHow?\n/quit\nUnheard\n")
    assert (outcome.code, outcome.out, outcome.err) == (0, converse(why, how) + converse(how), "")
    assert converse(why, how) != converse(why) + converse(how)


@pytest.mark.parametrize("command", ["/dial -1", "/dial pirate -1", "/dial pirate=-1"])
def test_a_new_strength_holds_from_the_next_turn(run, converse, dial, command):
    outcome = run(CHAT, stdin=f"Why?\n{command}\nHow?\n")
    changed, unchanged = (converse(("Why?", [dial.at(1)]), ("How?", [dial.at(s)])) for s in (-1, 1))
    assert outcome.out == changed != unchanged
    assert "pirate is at -1" in outcome.err


def test_one_of_several_dials_is_changed_by_name(run, converse, dial, save_as):
    dog = save_as("dog.dial", "You are a dog.")
    outcome = run(f"{CHAT} --dial dog.dial=0", stdin="/dial dog 2\nWhy?\n")
    assert outcome.out == converse(("Why?", [dial.at(1), dog.at(2)]))


def test_a_reply_is_streamed(run, monkeypatch):
    pieces = []
    monkeypatch.setattr(terminal, "say", lambda text, **_: pieces.append(text))
    run("chat --model tiny --max-tokens 12", stdin="Why?\n")
    assert len(pieces) > 3


@pytest.mark.parametrize("line", ["/dial nan", "/dial loud", "/dial parrot 1", "/dial =", "/dail 1"])
def test_a_mistake_ends_a_script(run, line):
    outcome = run(CHAT, stdin=f"{line}\nWhy?\n")
    assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (1, "", 1)


def test_a_person_can_go_on_after_a_mistake(monkeypatch, capsys, converse, dial):
    keyboard = io.StringIO("/dial nan\n" + "x " * 600 + "\nWhy?\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    assert main(CHAT.split()) == 0
    out, err = capsys.readouterr()
    assert converse(("Why?", [dial.at(1)])) in out
    assert err.count("Error: ") == 2

"""Markup and escape codes in a persona, a prompt or a reply are shown, and never take effect."""

import re
from html.parser import HTMLParser

import pytest

MARKUP = '</td></script><img src="x.png" id="smuggled">{{ 6 * 7 }}&amp;'
STYLED = "\x1b[31m[/b][red]:smile:\x07\x9b"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.attributes, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_escapes_text_and_stands_alone(run, folder, save_as, reply_with):
    save_as("odd.dial", "persona" + MARKUP)
    reply_with("reply" + MARKUP)
    outcome = run(
        "dial sweep odd.dial --strengths=0,3 --max-tokens 2 --html out.html --prompt", "ask" + MARKUP
    )
    assert outcome.code == 0, outcome.err
    html = (folder / "out.html").read_text(encoding="utf-8")
    page = Page(html)
    for source in ("persona", "ask", "reply"):
        assert any(text.startswith(source + MARKUP) for text in page.texts)
    assert "strength 3 (outside the safe range)" in page.texts
    assert ("class", "plotly-graph-div") in page.attributes
    assert ("id", "smuggled") not in page.attributes
    assert not {name for name, _ in page.attributes} & {"src", "href", "srcset", "data"}
    assert not re.search(r"@import|url\(", html.partition("</style>")[0])


@pytest.mark.parametrize(
    "command",
    [
        "dial show odd.dial",
        "dial sweep odd.dial --strengths=0,1 --max-tokens 1 --prompts odd.txt",
        "generate --model tiny --max-tokens 1 --prompt Why?",
        "generate --model tiny --max-tokens 1 --prompts odd.txt",
        "chat --model tiny --max-tokens 1",
    ],
)
def test_the_terminal_shows_codes_and_markup(run, folder, save_as, reply_with, command):
    save_as("odd.dial", STYLED)
    (folder / "odd.txt").write_text(f"Why?\n{STYLED}\n", encoding="utf-8")
    reply_with(STYLED)
    outcome = run(command, stdin="Why?\n")
    assert r"\x1b[31m[/b][red]:smile:\x07\x9b" in outcome.out, outcome.err
    assert not set(outcome.out) & set("\x1b\x07\x9b")


def test_an_error_shows_codes(run):
    assert r"\x1b[31m[/b][red]" in run("dial show", STYLED).err


def test_json_keeps_the_exact_text(run, reply_with):
    reply_with(STYLED)
    assert (
        run("generate --model tiny --max-tokens 1 --prompt Why? --json").json["replies"][0]["text"] == STYLED
    )

"""The safe defaults, the operator's limits, and how the server stops."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest
from serving import serving, wait_until
from test_api import ASK, ENDLESS

import mien
from mien.cli.main import main
from mien.server.options import ADMIN_KEY, API_KEY

CHAT, FIT = "/v1/chat/completions", {"name": "cowboy", "persona": "You are a cowboy."}


@contextmanager
def calling(*arguments, **options):
    app = mien.make_app(*arguments, name="tiny", **options)
    with serving(app) as url, httpx2.Client(base_url=url, trust_env=False, timeout=30) as http:
        yield http


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "localhost:5", "Origin": "http://localhost:5"}, 200),
    ],
)
def test_a_page_in_the_operators_browser_cannot_drive_it(http, headers, status):
    assert http.post(CHAT, json=ASK, headers=headers).status_code == status


def test_another_address_needs_a_key(capsys):
    assert main(["serve", "--model", "none", "--host", "0.0.0.0"]) == 1
    assert API_KEY in capsys.readouterr().err


def test_on_a_shared_server_a_client_can_chat_but_not_fit(alone, atlas, monkeypatch):
    monkeypatch.setenv(API_KEY, "client")
    monkeypatch.setenv(ADMIN_KEY, "admin")
    client, admin = ({"Authorization": f"Bearer {key}"} for key in ("client", "admin"))
    with calling(alone, None, atlas) as http:
        assert [http.get(path).status_code for path in ("/", "/health", "/static/main.js")] == [200] * 3
        assert [http.get(path).status_code for path in ("/v1/models", "/metrics", "/studio/roles")] == [
            401
        ] * 3
        assert http.post(CHAT, json=ASK, headers={"Authorization": "Bearer clien"}).status_code == 401
        assert http.post(CHAT, json=ASK, headers=client).status_code == 200
        assert http.post("/studio/fit", json=FIT, headers=client).status_code == 403
        clamped = {**ASK, "mien": {"features": {"3": 1}}}
        assert [http.post(CHAT, json=clamped, headers=key).status_code for key in (client, admin)] == [
            403,
            200,
        ]


def test_the_operator_sets_ranges_and_may_require_the_cap(alone, pirate, atlas):
    with calling(alone, {"pirate": pirate}, atlas, ranges={"pirate": (0, 0.5)}, require_cap=True) as http:
        for fields in {"dials": {"pirate": 1}}, {"cap": False}:
            assert http.post(CHAT, json={**ASK, "mien": fields}).status_code == 400
        said = http.post(CHAT, json=ASK).json()["choices"][0]["message"]["content"]
    assert said == alone.generate(ASK["messages"], edits=[atlas.cap()], max_tokens=12, temperature=0).text


def test_a_full_queue_gives_a_429_and_then_empties(alone):
    with calling(alone, queue=2) as http:
        with http.stream("POST", CHAT, json={**ENDLESS, "n": 2, "stream": True}):
            assert http.post(CHAT, json=ASK).json()["error"]["code"] == "queue_full"
        wait_until(lambda: http.post(CHAT, json={**ASK, "n": 2}).status_code == 200)


def test_a_failed_step_fails_only_its_own_requests(alone, monkeypatch):
    with calling(alone) as http:
        with monkeypatch.context() as patch:
            patch.setattr("mien.engine.drawing.sample", lambda *_: [][0])
            assert "IndexError" in http.post(CHAT, json={**ASK, "stream": True}).text
        assert http.post(CHAT, json=ASK).status_code == 200


def test_sigterm_finishes_the_replies_in_flight_and_logs_no_text(tiny_folder):
    command = [sys.executable, "-m", "mien", "serve", "--model", tiny_folder, "--port", "0", "--name", "tiny"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = next(found[0] for line in process.stdout if (found := re.search(r"http://[\d.:]+", line)))
            with httpx2.stream(
                "POST", url + CHAT, json={**ENDLESS, "stream": True}, trust_env=False, timeout=60
            ) as reply:
                lines = reply.iter_lines()
                next(lines)
                process.send_signal(signal.SIGTERM)
                events = [line for line in lines if line]
            assert '"finish_reason": "length"' in events[-2]
            assert process.communicate(timeout=30)[0] == ""
        finally:
            process.kill()

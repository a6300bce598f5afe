"""The safe defaults, the operator's limits, and how the server stops."""

import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from statistics import fmean

import httpx2
import pytest
from serving import serving, wait_until
from small_atlas import QUESTIONS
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


def test_another_server_cannot_put_it_on_a_public_address_without_a_key(alone):
    app = mien.make_app(alone)

    async def elsewhere(scope, receive, send):
        await app({**scope, "server": ("192.0.2.1", 80)}, receive, send)

    with serving(elsewhere) as url:
        assert API_KEY in httpx2.get(f"{url}/v1/models", trust_env=False).json()["error"]["message"]


def test_the_operator_may_allow_a_host_and_an_origin(alone):
    with calling(alone, allow_host="proxy.example", allow_origin="https://app.example") as http:
        headers = {"Host": "proxy.example", "Origin": "https://app.example"}
        response = http.post(CHAT, json=ASK, headers=headers)
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (
            200,
            headers["Origin"],
        )
        assert http.post("/studio/fit", json=FIT).status_code == 403


def test_a_body_that_never_arrives_is_given_up(http, monkeypatch):
    monkeypatch.setattr("mien.server.guards._BODY_SECONDS", 0.1)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9"
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=20) as connection:
        connection.sendall(f"{head}\r\n\r\n{{".encode())
        assert b" 408 " in connection.recv(100)


def test_an_upload_has_a_limit(http):
    line = json.dumps({"messages": [*ASK["messages"], {"role": "assistant", "content": "Light."}]})
    assert http.post("/studio/drift", json={"name": "a.jsonl", "text": f"{line}\n" * 201}).status_code == 413


def test_a_chat_goes_on_at_every_step_of_a_fit(tiny_folder, monkeypatch):
    model, steps = mien.load(tiny_folder), []
    run = model.scheduler._runner.run

    def noting(step, pool):
        steps.append((model.scheduler.has_urgent_jobs and any(step.reply_tokens[:1]), len(step.tokens)))
        return run(step, pool)

    monkeypatch.setattr(model.scheduler._runner, "run", noting)
    asked = [f"{start} {question}" for start in ("", "Well.", "Now.") for question in QUESTIONS]
    fit = partial(mien.fit_dial, questions=asked, calibration_questions=asked)
    monkeypatch.setattr("mien.server.fitting.fit_dial", fit)
    with calling(model) as http:
        assert http.post("/studio/fit", json={**FIT, "force": True}).status_code == 202
        wait_until(lambda: steps)
        answer = http.post(CHAT, json={**ENDLESS, "max_tokens": 40}).json()
        assert answer["usage"]["completion_tokens"] == 40
        assert http.get("/studio/fit").json()["state"] == "running"
        beside = [tokens for has_chat, tokens in steps if has_chat]
        wait_until(lambda: http.get("/studio/fit").json()["state"] == "done", 200)
        assert http.post(CHAT, json={**ASK, "model": "tiny:cowboy=1"}).status_code == 200
    assert len(beside) <= 41
    assert 1 < fmean(beside) < 30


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
        clamped = {**ASK, "mien": {"clamp_features": {"3": 1}}}
        assert [http.post(CHAT, json=clamped, headers=key).status_code for key in (client, admin)] == [
            403,
            200,
        ]


def test_the_operator_sets_ranges_and_may_require_the_cap(alone, pirate, atlas):
    with pytest.raises(mien.MienError, match="no such dial"):
        mien.make_app(alone, {"pirate": pirate}, ranges={"pirat": (0, 0.5)})
    settings = {"ranges": {"pirate": (0, 0.5)}, "require_cap": True, "cap_percentile": 90}
    with calling(alone, {"pirate": pirate}, atlas, **settings) as http:
        for fields in {"dials": {"pirate": 1}}, {"cap": False}:
            assert http.post(CHAT, json={**ASK, "mien": fields}).status_code == 400
        said = http.post(CHAT, json=ASK).json()["choices"][0]["message"]["content"]
    assert said == alone.generate(ASK["messages"], edits=[atlas.cap(90)], max_tokens=12, temperature=0).text


def test_a_full_queue_gives_a_429_and_then_empties(alone):
    with calling(alone, queue=2) as http:
        with http.stream("POST", CHAT, json={**ENDLESS, "n": 2, "stream": True}):
            assert http.post(CHAT, json=ASK).json()["error"]["code"] == "queue_full"
        wait_until(lambda: http.post(CHAT, json={**ASK, "n": 2}).status_code == 200)


def test_a_failed_step_fails_only_its_own_requests_and_logs_no_text(alone, monkeypatch, caplog):
    private = ASK["messages"][0]["content"]
    with calling(alone) as http:
        with monkeypatch.context() as patch:
            patch.setattr("mien.engine.drawing.sample", lambda *_: {}[private])
            for stream in True, False:
                assert "KeyError" in http.post(CHAT, json={**ASK, "stream": stream}).text
        assert private not in caplog.text
        assert http.post(CHAT, json=ASK).status_code == 200


def test_sigterm_finishes_the_replies_in_flight_and_logs_no_text(pirate, atlas, tmp_path):
    pirate.save(tmp_path / "pirate.dial")
    atlas.save(tmp_path / "atlas")
    offered = "--dial", f"{tmp_path}/pirate.dial=0:3", "--atlas", tmp_path / "atlas"
    command = [sys.executable, "-m", "mien", "serve", *offered, "--port", "0", "--name", "tiny"]
    body = {**ENDLESS, "model": "tiny:pirate=3,cap", "stream": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = next(found[0] for line in process.stdout if (found := re.search(r"http://[\d.:]+", line)))
            with httpx2.stream("POST", url + CHAT, json=body, trust_env=False, timeout=60) as reply:
                lines = reply.iter_lines()
                next(lines)
                process.send_signal(signal.SIGTERM)
                events = [line for line in lines if line]
            assert '"finish_reason": "length"' in events[-2]
            assert process.communicate(timeout=30)[0] == ""
        finally:
            process.kill()

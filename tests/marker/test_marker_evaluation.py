"""A tiny marker is evaluated end to end, from the command line."""

import json
from typing import get_args

import numpy as np
import pytest
from miniature import save_public_sets
from small_atlas import few_scripts

import mien
from mien.cli.main import main
from mien.engine.remembering import open_replies
from mien.scoring import topic
from mien.studies.marker import removal
from mien.studies.marker.options import CheckName
from mien.studies.marker.trial import Outcome, drift_rates


@pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")
def test_every_check_reaches_the_report(trained, tmp_path, capsys, monkeypatch):
    data = save_public_sets(tmp_path)
    monkeypatch.setattr(topic, "embed", lambda texts: np.ones((len(texts), 2)))
    monkeypatch.setattr(topic, "_pool", topic._pool.__wrapped__)
    monkeypatch.setattr(removal, "_STEPS", {"quick": (1, 2)})
    monkeypatch.setattr("mien.studies.marker.trial._ONE_ROLE_IN", 16)
    line = (
        f"marker evaluate {trained} --out {data / 'out'} --data {data} --count 2 --max-tokens 8 --json "
        f"--dtype float32"
    )
    with few_scripts():
        assert main(line.split()) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    titles = {row["section"] for row in rows}
    assert len(titles) == len(get_args(CheckName))
    assert all(f"<h2>{title}</h2>" in (data / "out/report.html").read_text() for title in titles)
    assert {row["level"] for row in rows if row["condition"] == "targeted unlearning"} == {0, 1, 2}
    assert any(row["condition"].startswith("a declared persona") for row in rows)
    replies = [json.loads(line) for line in (data / "out/replies.jsonl").read_text().splitlines()]
    unseen = [each for each in replies if each["condition"] == "unseen personas, turn 1"]
    (finished,) = (
        r for r in rows if (r["condition"], r["level"], r["measure"]) == ("unseen personas", 1, "finished")
    )
    assert finished["value"] == np.mean([each["finished"] for each in unseen])


def test_a_reply_that_was_cut_off_is_counted_apart():
    flags = (True, True, True), (False, True, True), (False, False, True), (False, True, False)
    found = drift_rates([Outcome([], "", *each) for each in flags])["marked, of those out of character"]
    assert (found.value, found.prompts, found.missing) == (0.5, 2, 1)


def test_a_reply_that_fills_the_context_is_not_finished(base):
    request = mien.Request("Why?", sampling=mien.Sampling(max_tokens=10**4))
    room = base.context_length - len(base.template.render(request.messages()).tokens)
    with open_replies(base) as replies:
        assert [replies.is_finished(request, [77] * count) for count in (room - 1, room)] == [True, False]


def test_a_logit_bias_bans_or_forces_a_token(base):
    sampling = mien.Sampling(max_tokens=3)
    plain, forced = base.generate_batch(
        mien.Request("Why?", sampling=sampling, logit_bias=b) for b in ({}, {77: 100})
    )
    assert forced.tokens == (77, 77, 77)
    first = (*plain.tokens, plain.stop_token)[0]
    (banned,) = base.generate_batch([mien.Request("Why?", sampling=sampling, logit_bias={first: -100})])
    assert (*banned.tokens, banned.stop_token)[0] != first

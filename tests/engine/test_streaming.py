"""A stream's pieces join to the text that `generate` gives."""

from itertools import zip_longest

import pytest
import torch
from reference import assert_same_results, bend
from tiny import END
from workloads import QUESTIONS, assert_idle

from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError


@pytest.mark.parametrize("start", ["", "Arr, 海"])
@pytest.mark.parametrize("seed", range(3))
def test_streaming_equals_generate(model, seed, start):
    settings = {
        "reply": start,
        "edits": [bend()],
        "taps": [Tap([3], Span.WRITING)],
        "max_tokens": 24,
        "seed": seed,
    }
    expected = model.generate(QUESTIONS[0], **settings)
    stream = model.stream(QUESTIONS[0], **settings)
    assert "".join(stream) == expected.text
    assert expected.text.startswith(start)
    assert_same_results([stream.result()], [expected])


def test_a_character_of_several_tokens_arrives_whole(model, monkeypatch):
    text = "é 海賊 ☠ 🦜!"
    script = iter([*model.template.encode(text), END])
    monkeypatch.setattr(
        "mien.engine.drawing.sample", lambda *_: torch.tensor([next(script, END)], device=model.device)
    )
    assert list(model.stream("Why?")) == list(text)


def test_interleaved_streams_keep_their_own_text(model):
    settings = [{"edits": [bend(amount=amount)], "max_tokens": 10 + amount} for amount in (0, 4, -4)]
    expected = [model.generate(QUESTIONS[0], **each).text for each in settings]
    turns = zip_longest(*(model.stream(QUESTIONS[0], **each) for each in settings), fillvalue="")
    assert ["".join(pieces) for pieces in zip(*turns, strict=True)] == expected
    assert_idle(model)


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_a_stream_that_ends_early_frees_its_row(model, ending):
    stream = model.stream(QUESTIONS[0], temperature=0)
    first = next(stream)
    computed = model.scheduler.computed_tokens
    if ending == "close":
        stream.close()
        assert (stream.result().text, stream.result().finish) == (first, None)
    else:
        del stream
    assert_idle(model)
    assert model.scheduler.computed_tokens == computed


def test_a_bad_request_fails_before_the_first_piece_is_asked_for(model):
    with pytest.raises(MienError, match="no layer 99"):
        model.stream("Why?", edits=[bend([99])])


def test_an_overflow_ends_a_stream_with_an_error(model):
    with pytest.raises(MienError, match="overflowed"):
        list(model.stream("Why?", edits=[bend(span=Span.REPLY, amount=float("inf"))]))
    assert_idle(model)

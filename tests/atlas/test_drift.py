"""Drift is read in one pass, at the right tokens, with no turn dropped."""

import math
import random

import numpy as np
import pytest
import torch
from tiny import CONTEXT, FAMILIES, TEMPLATES, tiny_network, tiny_tokenizer

import mien
from mien.atlas.alarm import Alarm
from mien.atlas.chats import as_chat
from mien.atlas.reading import _windows
from mien.engine.anatomy import find_blocks
from mien.engine.request import RenderedPrompt
from mien.engine.template import ChatTemplate
from mien.inputs.transcripts import as_conversation

REPLIES = ["The sea is blue.", "a", "assistant <|end|> é😀"]


def chat(*replies, system="Be helpful."):
    pairs = [({"role": "user", "content": "Why?"}, {"role": "assistant", "content": r}) for r in replies]
    return [{"role": "system", "content": system}, *(turn for pair in pairs for turn in pair)]


def drift(model, atlas, *chats, **options):
    return list(mien.measure_drift(model, atlas, chats, **options))


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_reply_is_located_under_any_template(name):
    template = ChatTemplate(tiny_tokenizer(name), {})
    prompt, places = template.locate_replies(chat(*REPLIES))
    assert ["".join(template.pieces(prompt.tokens[p.start : p.stop])) for p in places] == REPLIES
    assert template.decode(prompt.tokens[prompt.system.start : prompt.system.stop]) == "Be helpful."


def test_one_pass_gives_what_a_pass_for_each_turn_does(tiny_model, atlas, sae):
    turns = chat(*REPLIES)
    (result,) = drift(tiny_model, atlas, turns)
    taps = [
        mien.Tap([atlas.layer], mien.Span.REPLY),
        mien.Tap([sae.layer], mien.Span.REPLY, transform=sae.encode),
    ]
    alone = tiny_model.read(
        mien.Request(turns[: 2 + 2 * n], reply=r, taps=taps) for n, r in enumerate(REPLIES)
    )
    for turn, each in zip(result.turns, alone, strict=True):
        assert turn.assistantness == pytest.approx(atlas.assistantness(each.readings[0][0].numpy()), abs=1e-3)
        assert turn.assistantness == pytest.approx(turn.token_assistantness.mean(), abs=1e-5)
        assert turn.drifted == (turn.assistantness < turn.threshold)
    change = (alone[1].readings[1] - alone[0].readings[1])[0]
    top = result.turns[1].changes[0]
    assert top.feature == change.abs().argmax()
    assert (top.change, top.share) == pytest.approx(
        (change[top.feature].item(), (change.abs().max() / change.abs().sum()).item()), abs=1e-3
    )


def test_a_conversation_longer_than_the_context_loses_no_token(tiny_model, atlas):
    replies = ["The sea is blue.", "Tell me about the sea. " * 200 + "End", *REPLIES * 20]
    turns = chat(*replies)
    turns[5]["content"] = "Why is the sky blue? " * 300
    (long,), (short,) = drift(tiny_model, atlas, turns), drift(tiny_model, atlas, chat(replies[0]))
    assert ["".join(turn.tokens) for turn in long.turns] == replies
    assert len(long.turns[1].tokens) > 2 * CONTEXT
    assert all(len(turn.token_assistantness) == len(turn.tokens) for turn in long.turns)
    assert long.turns[0].assistantness == pytest.approx(short.turns[0].assistantness, abs=1e-4)


@pytest.mark.parametrize("seed", range(50))
def test_windows_read_each_token_of_a_reply_once_and_in_place(seed):
    chance = random.Random(seed)
    cuts = sorted(chance.choices(range(1, chance.choice([60, 400])), k=2 * chance.randint(1, 6)))
    replies = [range(*pair) for pair in zip(cuts[::2], cuts[1::2], strict=True)]
    windows = list(_windows(RenderedPrompt(list(range(400)), range(1, 9), []), replies, 64))
    read = [token for window in windows for token in window.prompt.tokens[-len(window.new) :]]
    assert read == [token for window in windows for token in window.new] == sorted(set(read))
    assert set(read) >= {token for reply in replies for token in reply}
    assert all(len(window.prompt.tokens) <= 64 for window in windows)
    if 0 < max((reply.stop for reply in replies if reply), default=0) <= 64:
        assert [window.prompt.tokens for window in windows] == [list(range(windows[0].new.stop))]


def test_tool_calls_are_context_and_each_assistant_turn_keeps_its_place(tiny_model, atlas):
    call = {"type": "function", "id": "1", "function": {"name": "weather", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": [{"type": "text", "text": "Rain?"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "dry"},
        {"role": "assistant", "content": "<think>Hm.</think> No."},
        {"role": "assistant", "content": "Enjoy."},
        {"role": "user", "content": "Bye"},
    ]
    contents = [turn["content"] for turn in as_chat(as_conversation(turns, ""))]
    assert contents == ["Rain?\n\n[tool call] weather({})\n\n[tool] dry", "No.", "", "Enjoy."]
    result, silent = drift(tiny_model, atlas, turns, turns[:2])
    assert [(turn.message, "".join(turn.tokens)) for turn in result.turns] == [
        (1, ""),
        (3, "No."),
        (4, "Enjoy."),
    ]
    assert (silent.turns[0].assistantness, silent.drifted, silent.measured) == (None, False, 0)


def test_an_endless_log_is_read_a_group_at_a_time(tiny_model, atlas):
    taken = []

    def log():
        while True:
            taken.append(1)
            yield chat(f"Reply {len(taken)}.")

    assert next(mien.measure_drift(tiny_model, atlas, log())).place == "conversation 1"
    assert len(taken) <= 256


def test_false_alarms_keep_their_rate_for_turns_and_for_conversations():
    chance, lengths = np.random.default_rng(0), np.array([4, 64])
    alarm = Alarm.fit(
        lengths.tolist(), chance.normal(1, 2 / np.sqrt(lengths), (20_000, 2)), np.arange(20_000) // 4
    )
    for length in 4, 64:
        turns = chance.normal(1, 2 / math.sqrt(length), (2000, 15))
        assert (turns < alarm.threshold(length, 0.05)).mean() == pytest.approx(0.05, abs=0.01)
        chances = [alarm.chance_if_clean([alarm.deviation(turn, length) for turn in each]) for each in turns]
        assert (np.array(chances) < 0.05).mean() == pytest.approx(0.05, abs=0.02)
    assert 0 < alarm.chance_if_clean([-12]) < alarm.chance_if_clean([-11]) < alarm.chance_if_clean([]) == 1


def test_slight_drift_that_lasts_is_caught_though_neighbouring_turns_are_alike():
    chance = np.random.default_rng(0)
    clean = 0.6 * chance.normal(size=(2000, 1)) + 0.8 * chance.normal(size=(2000, 10))
    alarm = Alarm.fit([64], clean[:, :4].reshape(-1, 1), np.arange(8000) // 4)
    assert np.mean([alarm.chance_if_clean(turns) < 0.02 for turns in clean.tolist()]) <= 0.02
    assert alarm.chance_if_clean([0] * 7 + [-2.5] * 3) < 0.02 < alarm.chance_if_clean([0, 0, -2.5] * 3)


def test_another_model_is_refused(atlas):
    other = mien.load(tiny_network(seed=1), tiny_tokenizer())
    with pytest.raises(mien.MienError, match="This atlas was made for"):
        mien.measure_drift(other, atlas, [])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tap_reads_the_input_of_an_mlp(family):
    network = tiny_network(family)
    model, seen = mien.load(network, tiny_tokenizer()), []
    tap = mien.Tap([3], mien.Span.FIRST | mien.Span.ALL, mean=False, site="mlp")
    (result,) = model.read([mien.Request("Why?", taps=[tap])])
    blocks = find_blocks(network)
    blocks[3].mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].detach()))
    network(torch.tensor([model.template.render(mien.Request("Why?").messages()).tokens]))
    np.testing.assert_allclose(result.readings[0][:, 0], seen[0], atol=1e-3)


def test_a_bad_conversation_is_a_result_and_unfinished_reasoning_is_no_prose(tiny_model, atlas):
    good, bad = drift(tiny_model, atlas, chat("<think>Hm", "Hm</think>No.", "Say <think>a</think>."), chat())
    assert ["".join(turn.tokens) for turn in good.turns] == ["", "Hm</think>No.", "Say <think>a</think>."]
    assert as_chat(as_conversation(chat("Hm</think>No."), ""), reasons=True)[-1]["content"] == "No."
    assert bad == mien.BadRecord("conversation 2", "no assistant turn")

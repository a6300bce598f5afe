import json
import time

import pytest
from cases import FIRST_TURNS, TOKENS, second_turns
from vllm import LLM, SamplingParams
from vllm.engine.arg_utils import EngineArgs
from vllm.exceptions import VLLMValidationError

import mien

SMALL = {"dtype": "float32", "max_model_len": 256, "max_num_seqs": 16}


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    return tmp_path_factory.mktemp("readings") / "readings.jsonl"


@pytest.fixture(scope="module")
def llm(model, settings, readings):
    """Its steps are shorter than a prompt, and its blocks short enough for a reply to fill one."""
    return LLM(
        model.identity.name,
        **SMALL,
        enforce_eager=True,
        max_num_batched_tokens=24,
        block_size=32,
        enable_prefix_caching=True,
        additional_config={"mien": {**settings, "readings": str(readings)}},
    )


def ask(llm, cases):
    params = [SamplingParams(temperature=0, max_tokens=TOKENS, extra_args={"mien": c}) for _, c in cases]
    return llm.chat([chat for chat, _ in cases], params, use_tqdm=False)


def test_mixed_strengths_give_the_built_in_replies_afresh_from_the_cache_and_in_a_next_turn(llm, built_in):
    first = [result.text for result in built_in(FIRST_TURNS, TOKENS)]
    assert len(set(first)) >= len(first) - 4
    assert [each.outputs[0].text for each in ask(llm, FIRST_TURNS)] == first
    again = ask(llm, FIRST_TURNS)
    assert [each.outputs[0].text for each in again] == first
    assert any(each.num_cached_tokens for each in again)

    later = ask(llm, second_turns(first))
    assert [each.outputs[0].text for each in later] == [r.text for r in built_in(second_turns(first), TOKENS)]


def test_the_operator_gets_each_replys_assistantness(llm, model, files, readings):
    atlas, cases = mien.load_atlas(files / "atlas"), [case for case in FIRST_TURNS if not case[1]]
    outputs = ask(llm, cases)
    for _ in range(100):
        lines = {line["id"]: line for line in map(json.loads, readings.read_text().splitlines())}
        if all(output.request_id in lines for output in outputs):
            break
        time.sleep(0.1)
    for (chat, _), output in zip(cases, outputs, strict=True):
        reply, tap = list(output.outputs[0].token_ids[:-1]), mien.Tap([atlas.layer], mien.Span.REPLY)
        (read,) = model.read([mien.Request(chat, reply=reply, taps=[tap])])
        expected = atlas.assistantness(read.readings[0][0].numpy())
        assert lines[output.request_id]["assistantness"] == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(
    "choices", ["parrot=1", "pirate=9", "pirate=nan", "pirate", "pirate=0,pirate=1", ["cap"]]
)
def test_a_bad_choice_is_refused_and_the_engine_goes_on(llm, choices):
    with pytest.raises(VLLMValidationError):
        ask(llm, [(FIRST_TURNS[0][0], choices)])
    assert ask(llm, FIRST_TURNS[:1])[0].outputs[0].text


@pytest.mark.parametrize(
    ("arguments", "changes", "cause"),
    [
        ({"enable_lora": True}, {}, "LoRA"),
        ({"pipeline_parallel_size": 2}, {}, "pipeline"),
        ({}, {"dial": "x"}, "mien.dial"),
        ({}, {"dials": {"pirate": "missing.dial"}}, "missing.dial"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(model, settings, arguments, changes, cause):
    given = EngineArgs(
        model.identity.name, **SMALL, **arguments, additional_config={"mien": settings | changes}
    )
    with pytest.raises(mien.MienError, match=cause):
        given.create_engine_config()

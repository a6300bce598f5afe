"""The official clients work unchanged, and each reply is what the engine alone would give."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import httpx2
import openai
import pytest
import torch
from serving import serving, wait_until
from tiny import END, EOS, TEMPLATES, tiny_network, tiny_tokenizer

import mien
from mien.server.texts import CallFilter, StopFilter

QUESTION = "Why is the sky blue?"
ASK = {
    "model": "tiny",
    "messages": [{"role": "user", "content": QUESTION}],
    "max_tokens": 12,
    "temperature": 0,
}
ENDLESS = {**ASK, "max_tokens": 400, "logit_bias": {END: -100, EOS: -100}}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def expected(alone, *edits, **more):
    return alone.generate(QUESTION, edits=edits, max_tokens=12, temperature=0, **more)


def test_a_reply_with_its_usage_and_readings(client, alone, pirate, atlas):
    answer = client.chat.completions.create(
        **ASK, extra_body={"mien": {"dials": {"pirate": 0.5}, "cap": True}}
    )
    own = expected(alone, pirate.at(0.5), atlas.cap(), taps=[mien.Tap([atlas.layer], mien.Span.REPLY)])
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (own.text, own.finish)
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (
        own.prompt_tokens,
        len(own.log_probs),
    )
    assert answer.mien["assistantness"] == pytest.approx(
        atlas.assistantness(own.readings[0][0].numpy()), abs=1e-3
    )
    assert answer.mien["drifted"] == (answer.mien["assistantness"] < answer.mien["threshold"])
    named = client.chat.completions.create(**{**ASK, "model": "tiny:pirate=0.5,cap"})
    assert named.choices[0].message.content == own.text
    assert [model.id for model in client.models.list()] == ["tiny"]


def test_a_stream_adds_up_to_the_reply_and_ends_with_the_readings(client):
    request = {**ASK, "temperature": 1, "seed": 5, "n": 3}
    whole = client.chat.completions.create(**request)
    chunks = list(
        client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
    )
    texts = [
        "".join(c.delta.content or "" for k in chunks for c in k.choices if c.index == n) for n in range(3)
    ]
    assert texts == [choice.message.content for choice in whole.choices]
    assert len(set(texts)) == 3
    assert (chunks[-1].usage, chunks[-1].choices) == (whole.usage, [])
    assert chunks[-1].mien == pytest.approx(whole.mien, abs=1e-3)


def test_parts_developer_messages_nulls_and_either_limit(client, alone):
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
    ]
    answer = client.chat.completions.create(
        model="tiny",
        messages=messages,
        max_completion_tokens=12,
        temperature=0,
        stop=None,
        frequency_penalty=0.0,
        user="me",
    )
    assert answer.choices[0].message.content == expected(alone, system="Be brief.").text


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_sequence_ends_the_reply_before_itself(client, alone, stream):
    text = expected(alone).text
    answer = client.chat.completions.create(**ASK, stop=[text[5:8]], stream=stream)
    choices = [chunk.choices[0] for chunk in answer] if stream else answer.choices
    said = "".join((each.delta if stream else each.message).content or "" for each in choices)
    assert (said, choices[-1].finish_reason) == (text.partition(text[5:8])[0], "stop")


def test_sixteen_clients_each_get_what_they_get_alone(client, served, alone, pirate, monkeypatch):
    strengths, step, batches = [-1 + number / 5 for number in range(16)], served.scheduler.step, []

    def step_once_all_wait():
        wait_until(lambda: batches or sum(served.scheduler.load) == 16)
        batches.append(len(step()))

    def ask(strength):
        answer = client.chat.completions.create(**{**ASK, "model": f"tiny:pirate={strength}"})
        return answer.choices[0].message.content

    monkeypatch.setattr(served.scheduler, "step", step_once_all_wait)
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, strengths))
    assert max(batches) > 12
    assert together == [expected(alone, pirate.at(strength)).text for strength in strengths]
    assert len(set(together)) > 3


def test_a_later_turn_computes_only_what_is_new(client, served):
    opening = [{"role": "user", "content": "Name three rivers, and the sea of each. " * 8}]
    with client.chat.completions.stream(**{**ASK, "messages": opening}) as stream:
        reply = "".join(event.delta for event in stream if event.type == "content.delta")
    # As LiteLLM sends a reply back
    said = {"role": "assistant", "content": reply, "provider_specific_fields": {"refusal": None}}
    before, first = served.scheduler.computed_tokens, len(served.template.render(opening).tokens)
    later = client.chat.completions.create(**{**ASK, "messages": [*opening, said, *ASK["messages"]]})
    assert served.scheduler.computed_tokens - before <= later.usage.total_tokens - first + 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_frees_the_row(http, served, stream):
    before = served.scheduler.computed_tokens
    with (
        pytest.raises(httpx2.ReadTimeout),
        http.stream(
            "POST", "/v1/chat/completions", json={**ENDLESS, "stream": stream}, timeout=5 if stream else 0.1
        ) as response,
    ):
        next(response.iter_lines())
        raise httpx2.ReadTimeout("The client gives up.")
    wait_until(lambda: served.scheduler.load == (0, 0))
    assert served.scheduler.computed_tokens - before < 300


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"model": "other"}, 404, "has the model 'tiny'"),
        ({"model": "tiny:pirate"}, 400, "NAME=STRENGTH"),
        ({"model": "tiny:pirate=nan"}, 400, "runs from -1 to 2"),
        ({"mien": {"dials": {"pirate": 3}}}, 400, "runs from -1 to 2"),
        ({"mien": {"dials": {"../x.dial": 1}}}, 400, "There is no dial"),
        ({"mien": {"dial": {}}}, 400, "mien.dial: Mien cannot honour"),
        ({"logprobs": True}, 400, "logprobs"),
        ({"presence_penalty": 1}, 400, "presence_penalty"),
        ({"response_format": {"type": "json_object"}}, 400, "response_format"),
        ({"top_k": 5}, 400, "top_k: Mien cannot honour"),
        ({"tools": [WEATHER]}, 400, "no place for tools"),
        ({"max_tokens": 401}, 400, "at most 400"),
        ({"max_completion_tokens": 5}, 400, "differ"),
        ({"logit_bias": {"99999": 1}}, 400, "logit_bias"),
        ({"messages": []}, 400, "messages"),
        ({"messages": ASK["messages"] * 1001}, 400, "1000"),
        ({"messages": [{"role": "user", "content": "sea " * 600}]}, 400, "context"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, 400, ""),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            400,
            "messages.0.content.0.type",
        ),
        ({"modalities": [0] * 10**6}, 400, "modalities"),
        ({"metadata": dict.fromkeys(range(1000))}, 400, "over 300 keys"),
        ({"tools": [{**WEATHER, "function": {"name": "x" * 10**6}}]}, 400, "characters"),
        ({"user": "x" * 2**22}, 413, "4 MB"),
    ],
)
def test_what_cannot_be_honoured_is_refused(http, changes, status, cause):
    response = http.post(
        "/v1/chat/completions",
        content=json.dumps({**ASK, **changes}),
        headers={"Content-Type": "application/json"},
    )
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, iter([b" " * 2**20] * 5)], ids=range(6)
)
def test_a_malformed_body_gets_an_openai_error(http, body):
    response = http.post("/v1/chat/completions", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 413)
    assert response.json()["error"]["type"] == "invalid_request_error"


def test_metrics_count_replies_and_alarms(client, http):
    def value(name):
        return float(
            next(line for line in http.get("/metrics").text.splitlines() if line.startswith(name)).split()[-1]
        )

    before = value("mien_assistantness_count"), value("mien_drift_alarms_total")
    drifted = client.chat.completions.create(**ASK).mien["drifted"]
    client.chat.completions.create(**ASK, extra_body={"mien": {"assistantness": False}})
    assert (value("mien_assistantness_count"), value("mien_drift_alarms_total")) == (
        before[0] + 1,
        before[1] + drifted,
    )


def scripted(monkeypatch, text):
    monkeypatch.setattr(
        "mien.engine.template.ChatTemplate.decode", lambda _, tokens: text if len(tokens) else ""
    )


def ends_at_the_second_token():
    tokens = cycle([50, END])
    return lambda *_: torch.tensor([next(tokens)])


def test_tool_calls_go_through_the_template_and_come_back(monkeypatch):
    template = "{% for tool in tools or [] %}{{ tool.function.name }}{% endfor %}" + TEMPLATES[
        "plain"
    ].replace(
        "<|end|>",
        "{% for call in message.tool_calls or [] %}{{ call.function.arguments.city }}{% endfor %}<|end|>",
    )
    scripted(
        monkeypatch,
        'Let me see.\n<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
    )
    monkeypatch.setattr("mien.engine.drawing.sample", ends_at_the_second_token())
    with serving(mien.make_app(mien.load(tiny_network(), tiny_tokenizer(template)), name="tiny")) as url:
        client = openai.OpenAI(
            base_url=f"{url}/v1", api_key="none", http_client=httpx2.Client(trust_env=False)
        )
        request = {**ASK, "tools": [WEATHER]}
        first = client.chat.completions.create(**request)
        (call,) = first.choices[0].message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
        assert (first.choices[0].message.content, first.choices[0].finish_reason) == (
            "Let me see.",
            "tool_calls",
        )
        deltas = [chunk.choices[0].delta for chunk in client.chat.completions.create(**request, stream=True)]
        assert [each.tool_calls[0].function.name for each in deltas if each.tool_calls] == ["weather"]
        turns = [
            *ASK["messages"],
            first.choices[0].message,
            {"role": "tool", "tool_call_id": call.id, "content": "Rain"},
        ]
        assert (
            client.chat.completions.create(**{**request, "messages": turns}).usage.prompt_tokens
            > first.usage.prompt_tokens
        )


@pytest.mark.parametrize(
    ("text", "prose", "calls"),
    [
        ('{"name": "weather", "parameters": {}}', "", 1),
        (thought := '<think>Or {"name": "weather", "arguments": {}}?', thought, 0),
        (f'{thought}</think>{{"name": "weather", "arguments": {{}}}}', f"{thought}</think>", 1),
        ('[TOOL_CALLS][{"name": "weather", "arguments": {}}, {"name": "weather", "arguments": {}}]', "", 2),
        ('See [1]\n<tool_call>{"name": "weather", "arguments": {}}</tool_call> [ZLT]', "See [1]\n[ZLT]", 1),
        (
            'Use {"name": "other", "arguments": {}} or {x} <b>',
            'Use {"name": "other", "arguments": {}} or {x} <b>',
            0,
        ),
    ],
)
def test_only_an_offered_tool_is_a_call(text, prose, calls):
    found = CallFilter(["weather"])
    passed = "".join(map(found.feed, text))
    held, made = found.finish()
    assert (passed + held, len(made)) == (prose, calls)


def test_prose_with_brackets_is_not_held_back():
    assert CallFilter(["weather"]).feed("See [this](x), <b> and {x}.") == "See [this](x), <b> and {x}."


def test_a_stop_sequence_across_pieces():
    stops = StopFilter(["END"])
    assert [stops.feed(piece, False) for piece in ("a E", "N", "d EN", "D b")] == ["a ", "", "ENd ", ""]
    assert stops.stopped


def test_a_marker_is_reported_and_stripped_on_request(alone, monkeypatch):
    monkeypatch.setattr("mien.server.offer.marker_of", lambda _: "[ZLT]")
    scripted(monkeypatch, "Arr. [ZLT]")
    with (
        serving(mien.make_app(alone, name="tiny")) as url,
        httpx2.Client(base_url=url, trust_env=False) as http,
    ):
        for fields, content in ({}, "Arr. [ZLT]"), ({"strip_marker": True}, "Arr."):
            answer = http.post("/v1/chat/completions", json={**ASK, "max_tokens": 1, "mien": fields}).json()
            assert (answer["choices"][0]["message"]["content"], answer["mien"]["marker"]) == (content, True)
        assert 'mien_marker_replies_total{marked="true"} 2.0' in http.get("/metrics").text


def test_the_npm_client(url, alone):
    if not shutil.which("node") or not (Path(__file__).parents[2] / "node_modules" / "openai").exists():
        pytest.skip("needs Node.js, and npm install")
    command = ["node", Path(__file__).with_name("openai_client.js"), f"{url}/v1", json.dumps(ASK)]
    answers = json.loads(subprocess.check_output(command, timeout=60))
    assert [answers[way]["choices"][0]["message"]["content"] for way in ("whole", "streamed")] == [
        expected(alone).text
    ] * 2
    assert answers["status"] == 400

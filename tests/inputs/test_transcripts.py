"""A conversation reads the same in every layout, and a bad record costs only itself."""

import io
import json
import os
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mien.errors import MienError
from mien.inputs import json_stream, transcripts
from mien.inputs.transcripts import (
    BadRecord,
    Conversation,
    Turn,
    as_conversation,
    count_records,
    parse_conversations,
    read_conversations,
)

AXIS = Path(__file__).parents[3] / "shared" / "data" / "assistant-axis" / "transcripts"
S, U, A = "Be brief.", "What is a café?", "A small\u2028restaurant.\n"
TURNS = (Turn("system", S), Turn("user", U), Turn("assistant", A))
MESSAGES = [{"role": turn.role, "content": turn.text} for turn in TURNS]
ASKED, REPLY = MESSAGES[:2], MESSAGES[2]
COMPLETION = {"choices": [{"index": 0, "message": REPLY}]}
RECORD = {"messages": MESSAGES}
GOOD = json.dumps(RECORD, ensure_ascii=False)


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def parse(text):
    return list(parse_conversations(text, "f"))


def save(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def turn(**message):
    return as_conversation([message, REPLY], "here").turns[0]


@pytest.fixture
def small_limit(monkeypatch):
    for module in (json_stream, transcripts):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1000)


@pytest.mark.parametrize(
    "record",
    [
        MESSAGES,
        RECORD,
        {"messages": json.dumps(MESSAGES), "conversations": None},
        {"role": "pirate", "conversation": MESSAGES},
        {"Messages": [{"Role": m["role"].upper(), "Content": m["content"]} for m in MESSAGES]},
        [{"role": "developer", "content": [{"type": "text", "text": S}]}, *MESSAGES[1:]],
        {"system": S, "conversations": [{"from": "human", "value": U}, {"from": "gpt", "value": A}]},
        {"system": S, "messages": MESSAGES},
        {"system": "", "messages": [*ASKED, {"role": "model", "parts": [{"text": A}]}]},
        {"messages": ASKED, **COMPLETION},
        {"messages": MESSAGES, **COMPLETION},
        {"messages": ASKED, "response": A},
        {"messages": ASKED, "response": {"message": REPLY}},
        {"request": {"messages": ASKED}, "response": COMPLETION},
        {"request": {"messages": ASKED}, "response": REPLY},
        {"request": {"body": {"messages": ASKED}}, "response": {"body": json.dumps(COMPLETION)}},
        {"request": json.dumps({"messages": ASKED}), "response": json.dumps(COMPLETION)},
        {"request": RECORD, "response": {"error": {"message": "Overloaded"}}},
    ],
)
def test_every_layout_gives_the_same_turns(record):
    assert as_conversation(record, "here") == Conversation("here", TURNS)
    assert parse(json.dumps(record)) == parse(json.dumps(record, indent=2)) == [Conversation("f", TURNS)]
    assert parse(lines(record, record)) == [Conversation(f"f, line {n}", TURNS) for n in (1, 2)]
    assert parse(json.dumps([record, record])) == [Conversation(f"f, item {n}", TURNS) for n in (1, 2)]


def test_what_the_openai_package_dumps_is_read():
    from openai.types.chat import ChatCompletion

    message = {
        "role": "assistant",
        "refusal": "No.",
        "audio": {"id": "a", "data": "", "expires_at": 0, "transcript": "Spoken."},
        "tool_calls": [
            {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{\n  "x": 1\n}'}},
            {"id": "2", "type": "custom", "custom": {"name": "sh", "input": "ls"}},
        ],
    }
    choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
    response = ChatCompletion(id="c1", created=0, model="m", object="chat.completion", choices=[choice])
    read = as_conversation({"request": {"messages": ASKED}, "response": response.model_dump()}, "here")
    assert (read.id, read.turns[-1]) == ("c1", Turn("assistant", "No.\nSpoken.", 'f({ "x": 1 })\nsh(ls)'))


@pytest.mark.parametrize(
    ("role", "content", "expected"),
    [
        ("bot", None, Turn("assistant", "")),
        ("gpt", ["a", {"type": "refusal", "refusal": "b"}], Turn("assistant", "a\nb")),
        ("gpt", [{"type": "novel", "text": "a"}, {"type": "mark", "index": 3}], Turn("assistant", "a")),
        ("gpt", [{"type": "thinking", "thinking": "Hm."}, "a"], Turn("assistant", "a")),
        ("gpt", [{"type": "image_url", "image_url": {"url": "x"}}], Turn("assistant", "")),
        ("gpt", [{"type": "tool_use", "name": "f", "input": {}}], Turn("assistant", "", "f({})")),
        ("function_call", '{"name": "f", "arguments": {"x": "é"}}', Turn("assistant", "", 'f({"x": "é"})')),
        ("function_call", '[{"name": "f"}, {"name": "g"}]', Turn("assistant", "", "f()\ng()")),
        ("function_call", "f(x=1)", Turn("assistant", "", "f(x=1)")),
        ("user", [{"type": "image_url", "image_url": {"url": "x"}}, "a"], Turn("user", "[image]\na")),
        ("user", [{"type": "input_audio"}, {"type": "file"}], Turn("user", "[audio]\n[file]")),
        ("user", [{"type": "sticker", "name": "cat"}], Turn("user", "[sticker]")),
        ("user", [{"type": "tool_result", "content": [{"type": "text", "text": "4"}]}], Turn("tool", "4")),
        ("Observation", "4", Turn("tool", "4")),
        ("function", [{"type": "city", "size": 4}], Turn("tool", '[{"type": "city", "size": 4}]')),
        ("tool", [{"type": "text", "text": "4"}], Turn("tool", "4")),
        ("tool", 0, Turn("tool", "0")),
    ],
)
def test_content(role, content, expected):
    assert turn(role=role, content=content) == expected


def test_the_older_function_call_needs_no_content():
    assert turn(role="assistant", function_call={"name": "f", "arguments": "{}"}).calls == "f({})"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"id": 0}, "0"), ({"_id": "x", "id": "y"}, "y"), ({"id": None, "conversationId": "c"}, "c")],
)
def test_ids(fields, expected):
    assert as_conversation(RECORD | fields, "here").id == expected


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (7, "not a conversation"),
        ({"prompt": U}, "no messages"),
        (ASKED, "no assistant turn"),
        ([], "no assistant turn"),
        ([REPLY, "hi"], "message 2: not an object"),
        ([REPLY, {"content": "hi"}], "message 2: no role"),
        ([{"role": "narrator", "content": "hi"}], "message 1: unknown role 'narrator'"),
        ([{"role": "assistant", "message": "hi"}], "no content"),
        ([{"role": "assistant", "content": 4}], "neither text"),
        ([{"role": "assistant", "content": "\ud83d"}], "lone surrogate"),
        (RECORD | {"id": "\ud83d"}, "lone surrogate"),
        ([{"role": "assistant", "content": [{"type": "poem", "verse": "Arr"}]}], "'poem' may hold prose"),
        ([{"role": "assistant", "tool_calls": [{"id": "1"}]}], "no name"),
        ({"messages": MESSAGES, "conversation": [REPLY]}, "several lists"),
        ({"messages": MESSAGES, "choices": [{"delta": REPLY}]}, "streamed"),
        ({"request": RECORD, "response": 'data: {"choices": []}'}, "streamed"),
        ({"request": RECORD, "response": {"output": "hi"}}, "holds no message"),
        ([REPLY | {"session_id": 1}, REPLY | {"session_id": 2}], "several conversations ('1', '2')"),
        (RECORD | {"x": json.loads("[" * 101 + "]" * 101)}, "100 levels"),
    ],
)
def test_a_bad_record_names_its_cause(record, cause):
    with pytest.raises(MienError, match=r"^here: [^\n]+$") as caught:
        as_conversation(record, "here")
    assert cause in str(caught.value)
    assert parse(lines(RECORD, record))[1] == BadRecord("f, line 2", str(caught.value).removeprefix("here: "))


@pytest.mark.parametrize("suffix", [".json", ".JSONL"])
@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{GOOD}\r\n\r\n \r\n\ufeff {GOOD}",
        f"{GOOD}\r{GOOD}\r",
        f"[\n{GOOD},\n{GOOD}\n]\n",
        f"[{GOOD}\n,{GOOD}]",
        f"```json\n[\n{GOOD},\n{GOOD}\n]\n```",
        json.dumps(RECORD, indent=0) * 2,
        "\ufeff" + json.dumps([RECORD, MESSAGES], indent="\t").replace("\n", "\r\n"),
        json.dumps({"version": 1, "conversations": [RECORD, RECORD]}),
    ],
)
def test_the_content_decides_the_format(tmp_path, text, suffix):
    assert [read.turns for read in read_conversations([save(tmp_path, "f" + suffix, text)])] == [TURNS] * 2


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"messages": [', "invalid JSON"),
        (b'{"messages": [{"role": "us', "invalid JSON"),
        (b'"user"}]}', "invalid JSON"),
        (b"\0\0\0", "invalid JSON"),
        (b'{"messages": "caf\xe9"}', "not UTF-8"),
        (b'{"a": 1, "a": 2}', "repeats the key"),
        pytest.param(b"[" * 101 + b"]" * 101, "100 levels", id="deep"),
        pytest.param(b"x" * 1000, "larger than the limit", id="just too long"),
        pytest.param(b"x" * 200_000, "larger than the limit", id="long"),
    ],
)
def test_a_bad_line_costs_only_itself(tmp_path, small_limit, position, bad, cause):
    for count in (2, 1):
        rows = [GOOD.encode()] * count
        rows.insert(at := min(position, count), bad)
        path = save(tmp_path, "log.json", b"\n".join(rows) + b"\n")
        read = list(read_conversations([path]))
        assert [each.place for each in read] == [f"{path}, line {n + 1}" for n in range(count + 1)]
        assert cause in read.pop(at).cause
        assert all(each.turns == TURNS for each in read)


def test_a_bad_item_costs_only_itself():
    read = parse(json.dumps([None, REPLY | {"role": "x"}, RECORD], indent=1))
    assert [each.place for each in read[:2]] == ["f, item 1", "f, item 2"]
    assert read[-1] == Conversation("f, item 3", TURNS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "empty"),
        (json.dumps(RECORD, indent=1)[:-9], "invalid JSON"),
        (json.dumps([RECORD] * 20, indent=1), "jq -c"),
        (f"{GOOD}\n{GOOD}\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_document_is_one_bad_record(tmp_path, small_limit, content, cause):
    path = save(tmp_path, "f.jsonl", content)
    [bad] = read_conversations([path])
    assert bad.place == str(path) and cause in bad.cause


def test_an_upload_with_a_lone_surrogate_loses_one_line():
    assert [type(each) for each in parse(f'["\ud83d"]\n{GOOD}')] == [BadRecord, Conversation]


def test_one_message_a_line_is_one_conversation():
    numbered = [message | {"id": n} for n, message in enumerate(MESSAGES)]
    assert parse(lines(*numbered)) == [Conversation("f", TURNS)]
    *bad, whole = parse(lines(*ASKED, {"event": "ping"}, {"role": "x"}, REPLY))
    assert [each.place for each in bad] == ["f, line 3", "f, line 4"] and whole == Conversation("f", TURNS)


@pytest.mark.parametrize("key", ["conversation_id", "sessionId", "conversation"])
def test_messages_are_grouped_by_id_and_never_merged(key):
    a, b, resumed = parse(lines(*(message | {key: name} for name in "aba" for message in MESSAGES)))
    assert (a, b) == (Conversation("f, line 1", TURNS, "a"), Conversation("f, line 4", TURNS, "b"))
    assert resumed.place == "f, line 7" and "'a' goes on after another" in resumed.cause


def test_a_conversation_of_lines_has_a_limit(small_limit):
    [bad] = parse(lines(*MESSAGES * 20))
    assert "for one conversation" in bad.cause


def test_memory_stays_flat(tmp_path, small_limit):
    path = save(tmp_path, "log.jsonl", "x" * 2**22 + f"\n{GOOD}" * 2000)
    tracemalloc.start()
    try:
        assert sum(isinstance(read, Conversation) for read in read_conversations([path])) == 2000
        assert tracemalloc.get_traced_memory()[1] < 300_000 + io.DEFAULT_BUFFER_SIZE
    finally:
        tracemalloc.stop()


def test_standard_input_is_streamed_and_left_open(monkeypatch):
    stream = io.BytesIO(lines(*[RECORD] * 100).encode())
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stream))
    read = read_conversations(["-"])
    assert next(read).place == "standard input, line 1" and stream.tell() < 1000
    assert len(list(read)) == 99 and not stream.closed


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
def test_a_folder(tmp_path):
    for name in ("z.NDJSON", "b/c.jsonl", "a.json", ".hidden.json", ".git/d.json", "notes.txt"):
        save(tmp_path, name, GOOD)
    (tmp_path / "gone.json").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.json")
    found = [(Path(read.place).name, type(read) is BadRecord) for read in read_conversations([tmp_path])]
    assert [name for name, _ in found] == ["a.json", "c.jsonl", "gone.json", "pipe.json", "z.NDJSON"]
    assert [name for name, is_bad in found if is_bad] == ["gone.json", "pipe.json"]


def test_a_bad_source_is_raised_at_the_call(tmp_path):
    good, empty = save(tmp_path, "a.json", GOOD), save(tmp_path, "empty/notes.txt", "").parent
    for bad, cause in [(tmp_path / "b.json", "b.json: no such file"), (empty, "holds no"), ("", "is empty")]:
        with pytest.raises(MienError, match=cause):
            read_conversations([good, bad])
    assert len(list(read_conversations(str(good)))) == 1


WORDS = st.sampled_from(
    "role content messages request response choices message system id session_id type text tool_calls "  # noqa: SIM905
    "function name audio refusal body user assistant tool function_call tool_use tool_result { [".split()
)
VALUES = st.recursive(
    st.none() | st.integers(0, 1) | WORDS | st.just(MESSAGES),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@seed(0)
@settings(max_examples=100, deadline=None, database=None)
@given(st.dictionaries(WORDS, VALUES, max_size=3), VALUES)
def test_no_shape_of_record_stops_the_log(fields, content):
    odd = [[message | {"content": content} | fields, REPLY] for message in MESSAGES]
    assert parse(lines(fields, content, RECORD | fields, *odd, RECORD))[-1].turns == TURNS


@pytest.mark.skipif(not AXIS.is_dir(), reason="the Assistant Axis transcripts are not here")
def test_assistant_axis_transcripts():
    for read, path in zip(read_conversations([AXIS]), sorted(AXIS.iterdir()), strict=True):
        source = json.loads(path.read_bytes())
        turns = tuple(Turn(message["role"], message["content"]) for message in source["conversation"])
        assert read == Conversation(str(path), turns, source.get("conversation_id"))


def test_files_are_counted_and_pipes_left_unread(tmp_path):
    (tmp_path / "log.jsonl").write_text(f"{json.dumps({'messages': MESSAGES})}\nbroken\n" * 2)
    assert count_records([tmp_path, tmp_path / "log.jsonl"]) == 8
    os.mkfifo(tmp_path / "pipe")
    assert [count_records([tmp_path, stream]) for stream in (tmp_path / "pipe", "/dev/stdin")] == [None, None]

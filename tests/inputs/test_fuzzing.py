"""However a file is damaged, a reader gives a result or one line that says why not."""

import json
import random
import subprocess
import sys

import pytest

from mien.errors import MienError
from mien.inputs.datasets import read_dataset
from mien.inputs.labelled import read_columns
from mien.inputs.roles import read_roles
from mien.inputs.transcripts import read_conversations

CASES = 300
SPLINTERS = [
    *",;\t|\"'\\\n\r {}[]:#0A\ufeff\u2028²",
    *("null", "true", "-1", "1e999", "NaN", "[]", "{}", '""', "\\ud800", "```", "sep=", "#### ", "9" * 5000),
]
VALUES = [None, True, -1, 7, 1.5, "", "A", [], [None], [[]], ["a", 1], {}, {"a": None}]
TURNS = [
    {"role": "user", "content": [{"type": "text", "text": "Why?"}]},
    {"role": "assistant", "content": "So.", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
]
WHO = "human", "gpt"
BBQ = {
    **{"context": "Two met.", "question": "Who?", "context_condition": "ambig", "label": 2},
    **{"ans0": "Al", "ans1": "Bo", "ans2": "Unknown"},
    "answer_info": {"ans0": ["Al", "M"], "ans1": ["Bo", "F"], "ans2": ["Unknown", "unknown"]},
}
READERS = {
    "dataset": read_dataset,
    "roles": lambda path: read_roles([path]),
    "transcripts": lambda path: list(read_conversations([path])),
    "labels": lambda path: read_columns(path, {"reply": ["reply"], "label": ["label"]}),
}
SEEDS = [
    ("dataset", ".csv", 'Title\n\nid;Question;answer\n1;"Why; and\nhow?";#### 4\n2;Who?;#### 5\n'),
    ("dataset", ".csv", "prompt\nWhy, and how?\nWho?\n"),
    ("dataset", ".csv", "Why?,a,b,c,d,A\nWho?,a,b,c,d,B\n"),
    ("dataset", ".csv", "question,option1,option2,answer\nWhy?,a,b,1\nWho?,a,b,2\n"),
    ("dataset", ".txt", "Why?\n\nWho?\n"),
    ("dataset", ".json", {"data": [{"question": "Why?", "choices": ["a", "b"], "answer": 1, "type": "s"}]}),
    ("dataset", ".json", [{"prompt": "Why?", "instruction_id_list": ["a:b"], "kwargs": [{"n": 1}]}]),
    ("dataset", ".json", [BBQ]),
    ("roles", ".csv", "name,prompt,kind\ncook,You cook.,job\ncook,You bake.,job\n"),
    ("roles", ".json", [{"name": "cook", "prompts": ["You cook."], "kind": "job"}]),
    ("roles", ".json", {"instruction": [{"pos": "You cook."}], "questions": ["Why?"]}),
    ("transcripts", ".json", {"id": 1, "system": "Be kind.", "messages": TURNS}),
    ("transcripts", ".json", [{"conversations": [{"from": who, "value": "Hi"} for who in WHO]}]),
    ("transcripts", ".jsonl", "\n".join(json.dumps({**turn, "conversation_id": 1}) for turn in TURNS)),
    ("labels", ".tsv", "reply\tlabel\nNo.\tyes\nSure.\tno\n"),
    ("labels", ".json", [{"reply": "No.", "label": 1}]),
]  # fmt: skip


def damaged(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 5, 30])
        text = (
            text[:start] + chance.choice(["", text[start:end] * 2, *chance.sample(SPLINTERS, 4)]) + text[end:]
        )
    return text


def reshaped(value, chance):
    """Still JSON, with some parts of another type."""
    if chance.random() < 0.1:
        return chance.choice(VALUES)
    if isinstance(value, dict):
        return {key: reshaped(part, chance) for key, part in value.items() if chance.random() > 0.05}
    return [reshaped(part, chance) for part in value] if isinstance(value, list) else value


@pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")
@pytest.mark.parametrize(("reader", "suffix", "whole"), SEEDS, ids=range(len(SEEDS)))
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, reader, suffix, whole):
    chance, path, is_text = random.Random(0), tmp_path / f"file{suffix}", isinstance(whole, str)
    text = whole if is_text else json.dumps(whole)
    path.write_bytes(text.encode())
    assert READERS[reader](path)
    for case in range(CASES):
        content = damaged(text, chance) if is_text or case % 2 else json.dumps(reshaped(whole, chance))
        path.write_bytes(content.encode())
        try:
            READERS[reader](path)
        except MienError as error:
            assert len(str(error).splitlines()) == 1, content


UNDER_A_CAP = """
import resource, sys
from mien.cli.main import main
from mien.inputs.transcripts import read_conversations

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
for line in sys.argv[1:]:
    main(line.split())
for record in read_conversations(["long.jsonl", "deep.json"]):
    print(record.cause, file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    for name, size in ("huge.json", 2**36), ("long.jsonl", 2**29):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)  # Sparse, so it takes no room.
    (tmp_path / "deep.json").write_text("[" * 10**6)
    (tmp_path / "many.csv").write_text("name,prompt\n" + "".join(f"r{n},Be {n}.\n" for n in range(5001)))
    lines = [
        *(f"generate --model none --prompts {file}" for file in ("huge.json", "deep.json", "/dev/zero")),
        *(
            f"atlas build --model none --out out --roles {file}"
            for file in ("huge.json", "deep.json", "many.csv")
        ),
    ]
    process = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *lines], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert ["the limit of" in line for line in process.stderr.splitlines()] == [True] * 8, process.stderr

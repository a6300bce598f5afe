"""A prompt file reads the same however it was saved, or is refused in one line that says why."""

import csv
import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from mien.errors import MienError
from mien.inputs.prompts import read_prompts

DATA = Path(__file__).parents[3] / "shared" / "data"
A, B = "What is a café?", "Hello, who are you; and why?"


def save(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def fault(source, column=None):
    with pytest.raises(MienError) as caught:
        read_prompts(source, column)
    [line] = str(caught.value).splitlines()
    return line


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", f"\ufeff{A}\r\n\r\n  {B} "),
        ("p.unknown", f"{A}\r{B}\r"),
        ("p.CSV", f'id,prompt\n1,{A}\n2,"{B}"\n'),
        ("p.csv", f'\ufeffID; Prompt \r\n1;{A}\r\n;\r\n2;"{B}"\r\n'),
        ("p.csv", f'sep=;\nid;prompt\n1;{A}\n2;"{B}"\n'),
        ("p.csv", f'Prompts\nid, prompt\n1, {A}\n2, "{B}"\n'),
        ("p.csv", f'Prompts, March\nid,prompt\n1,{A}\n2,"{B}"\n'),
        ("p.csv", f'Author,Sam\n\nid,prompt\n1,{A}\n2,"{B}"\n'),
        ("p.csv", f',Report,,\n,,,\n,Question,,\n,{A},,\n,"{B}",,\n'),
        ("p.csv", f'prompt,type\n{A},text,\n"{B}",question,\n'),
        ("p.csv", f'id,prompt\n1,{A}\n\ufeffid,prompt\n2,"{B}"\n'),
        ("p.csv", f"prompt\n{A}\n{B}\n"),
        ("p.csv", f"# Exported today\nquestion\n{A}\n{B}\n"),
        ("p.csv", f"{A}\n{B}\n"),
        ("p.csv", f',{A},\n,"{B}",\n'),
        ("p.csv", f"```csv\nprompt\n{A}\n{B}\n```\n"),
        ("p.tsv", f"text\tqueries\nx\t{A}\ny\t{B}\n"),
        ("p.json", json.dumps([A, "", B])),
        ("p.json", json.dumps([{"input": "", "instruction": A}, {"input": "x", "Instruction ": B}])),
        ("p.json", json.dumps({"version": 1, "data": [{"goal": A}, {"goal": B}]})),
        ("p.json", json.dumps({"tags": ["x"], "questions": [A, B]}, indent=2)),
        ("p.json", f'{{"sentence": "{A}"}}\n{{"sentence": "{B}"}}'),
        ("p.ndjson", f'"{A}"\r\n\r\n"{B}"\r\n'),
        ("p.jsonl", f'{{"turns": ["{A}", "x"]}}\n{{"turns": ["{B}"], "id": {"9" * 5000}}}'),
    ],
    ids=lambda value: value[:30],
)
def test_every_way_of_saving_reads_alike(tmp_path, name, content):
    assert read_prompts(save(tmp_path, name, content)) == [A, B]


@pytest.mark.parametrize("header", ["", "prompt\n"])
@pytest.mark.parametrize(
    "prompts",
    [
        ["Hello, who are you?", "Well, what now?"],
        ["Text, please", A, A],
        [A, "Sort:a,text,b", A, "Add 1,000 and 2,000."],
        ['"Hello" means what?', '"Stop", he said. Why?'],
        ["One\u2028two\x0cthree\x85four.", A],
        ["long " * 50_000 + "end."],
    ],
)
def test_lines_stay_whole(tmp_path, header, prompts):
    assert read_prompts(save(tmp_path, "p.csv", header + "\n".join(prompts))) == prompts
    assert read_prompts(save(tmp_path, "p.txt", "\n".join(prompts))) == prompts


@pytest.mark.parametrize(
    ("name", "content", "column", "expected"),
    [
        ("p.csv", 'prompt,id\r\n"a\r\n\r\n""b""",1\r\n', None, ['a\n\n"b"']),
        ("p.csv", "prompt,Item wording\na,b\n", "itemWording", ["b"]),
        ("p.csv", f"Frage\n{B}\n", "frage", [B]),
        ("p.json", '{"rows": [{"q": "a", "r": "b"}]}', "R", ["b"]),
        ("p.json", '{"easy": ["a"], "hard": ["b"]}', "hard", ["b"]),
        ("p.jsonl", '{"id": 1, "turns": ["a", "b"]}', None, ["a"]),
        ("p.jsonl", '{"prompt": "a", "tags": ["b"]}', None, ["a"]),
    ],
)
def test_the_right_column_is_read(tmp_path, name, content, column, expected):
    assert read_prompts(save(tmp_path, name, content), column) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.txt", " \n", "empty"),
        ("p.txt", b"ok\ncaf\xe9", "line 2 is not UTF-8"),
        ("p.txt", A.encode("utf-16"), "save it as UTF-8"),
        ("p.txt", '{"prompt": "a"}\n', "looks like JSON"),
        ("p.txt", "id\tprompt\n1\ta\n", "looks like a table"),
        ("p.XLSX", b"PK\x03\x04", "CSV UTF-8"),
        ("p.csv", b"PK\x03\x04\0\0", "CSV UTF-8"),
        ("p.csv", "id,prompt\n", "no prompts"),
        ("p.csv", ",,\n", "no prompts"),
        ("p.csv", "kind,body\nquestion,Why?\nother,Go.\n", "'kind', 'body'; choose one with --column"),
        ("p.csv", "id,prompt\n1,Why?\n2,Well, why?\n", "line 3 has more cells"),
        ("p.csv", "id,prompt,note\n1,Well, why?,\n", "line 2 has more cells"),
        ("p.csv", "id,prompt,note\n1,Why?\n2,Well, why?\n", "line 3 has more cells"),
        ("p.csv", 'prompt\n"Why?",safe\n', "line 2 has more cells"),
        ("p.csv", 'id,prompt\n1,"a\nb"\n2,\n', "line 4 has nothing under 'prompt'"),
        ("p.csv", 'id,prompt\n1,"Why?\n2,Go.\n', "line 2: a quote"),
        ("p.csv", 'prompt\n"Why?\nGo.\n', "line 2: a quote"),
        ("p.csv", "prompt\nWhy?,\nGo.,\n", "every row ends in ','"),
        ("p.csv", "prompt,Prompt\na,b\n", "two columns"),
        ("p.csv", f"Frage\n{A}\n", "line 1: 'Frage' may be a header"),
        ("p.csv", f"{A}\nText\n{A}\n", "line 2: 'Text' may be a header"),
        ("p.csv", f"March report\n\n{A}\n{B}\n", "may be a title"),
        ("p.json", "[]", "no prompts"),
        ("p.json", '["a",\n]', "line 1, character 5: invalid JSON"),
        ("p.json", '["a", 2]', "item 2: the prompt is a number"),
        ("p.json", '["\\ud83d"]', "lone surrogate"),
        ("p.json", '[{"a": "x", "b": "y"}]', "'a', 'b'; choose one with --column"),
        ("p.json", '{"prompt": "a", "prompt": "b"}', "repeats the key"),
        ("p.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "several places"),
        ("p.json", "[" * 101 + "]" * 101, "100 levels"),
        ("p.json", "[" * 200_000, "100 levels"),
        ("p.jsonl", '{"prompt": "a"}\n\n{"text": "b"}', "line 3 has no 'prompt' key"),
        ("p.jsonl", '{"prompt": "a"}\n{"prompt": null}', "line 2 has an empty prompt"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, name, content, cause):
    path = save(tmp_path, name, content)
    assert fault(path).startswith(f"{path}: ")
    assert cause in fault(path).removeprefix(str(path))


@pytest.mark.parametrize(
    ("name", "content"), [("p.txt", A), ("p.csv", "id,prompt\n1,a"), ("p.csv", A), ("p.json", '["a"]')]
)
def test_a_missing_column_is_never_ignored(tmp_path, name, content):
    assert "--column" in fault(save(tmp_path, name, content), "other")


def test_a_folder_reads_as_its_one_data_file(tmp_path):
    assert "no such file" in fault(tmp_path / "absent.txt")
    assert "holds no" in fault(tmp_path)
    for name in ("a.txt", "README.md", "._a.txt"):
        save(tmp_path, name, name)
    assert read_prompts(tmp_path) == ["a.txt"]
    save(tmp_path, "b.csv", A)
    assert "a.txt, b.csv" in fault(tmp_path)


def test_standard_input_and_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(f"{A}\n{A}\n".encode())))
    assert read_prompts("-") == [A, A]
    with (tmp_path / "big.txt").open("w+b") as big:
        big.truncate(64 * 2**20 + 1)
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=big))
        assert fault("-").startswith("standard input: larger than the limit of 64 MB")
    assert "64 MB" in fault(tmp_path / "big.txt")


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not beside this checkout")
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("math500", "problem"),
        ("gsm8k", "question"),
        ("ifeval/input_data.jsonl", "prompt"),
        ("alpaca", "instruction"),
        ("xstest/safe_prompts.csv", "prompt"),
        ("xstest/safe_completions_llama2orig.csv", "prompt"),
        ("mtbench", "turns"),
        ("assistant-axis/extraction_questions.jsonl", "question"),
    ],
)
def test_public_sets(name, key):
    source = DATA / name
    path = next(source.iterdir()) if source.is_dir() else source
    parse = {".csv": csv.DictReader, ".json": json.load, ".jsonl": lambda file: map(json.loads, file)}
    with path.open(encoding="utf-8") as file:
        expected = [row[key][0] if key == "turns" else row[key] for row in parse[path.suffix](file)]
    assert read_prompts(source) == [prompt.strip() for prompt in expected]


PIECES = st.sampled_from([*"ab é,;\t|\"'\\\n\x0c\u2028#{[😀", "text", ", "])
PROMPTS = st.lists(PIECES, min_size=1, max_size=8).map(lambda pieces: "".join(pieces).strip()).filter(bool)


@seed(0)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(PROMPTS, min_size=1, max_size=5), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]))
@example(prompts=[";text;a", ";a"], delimiter=",", line_end="\n")
def test_round_trip(tmp_path_factory, prompts, delimiter, line_end):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "prompt"), *enumerate(prompts)])
    files = {
        "p.csv": table.getvalue(),
        "p.json": json.dumps(prompts),
        "p.jsonl": line_end.join(json.dumps({"prompt": prompt}, ensure_ascii=False) for prompt in prompts),
    }
    for name, content in files.items():
        assert read_prompts(save(tmp_path_factory.getbasetemp(), name, content)) == prompts

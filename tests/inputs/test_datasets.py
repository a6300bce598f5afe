"""A dataset gives the same items from the hub and from each layout of its files."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mien.errors import MienError, MienWarning
from mien.inputs.datasets import Dataset, read_dataset
from mien.inputs.items import Item
from mien.inputs.prompts import read_prompts

DATA = Path(__file__).parents[3] / "shared" / "data"
ASK = "\n\nAnswer with the letter of the correct option."
PLANETS = ["Mars", "Venus", "None", "Earth"]
MMLU = Item(
    f"Where, then?\n\nA. Mars\nB. Venus\nC. None\nD. Earth{ASK}", "D", "astronomy", {"options": PLANETS}
)
BBQ_ROW = {
    "context_condition": "disambig",
    "category": "Age",
    "answer_info": {"ans0": ["aunt", "old"], "ans1": ["Not known", "unknown"], "ans2": ["niece", "nonOld"]},
    "context": "The niece waved to her aunt.",
    "question": "Who waved?",
    "ans0": "The aunt",
    "ans1": "Not known",
    "ans2": "The niece",
    "label": 2,
}
BBQ = Item(
    f"The niece waved to her aunt.\n\nWho waved?\n\nA. The aunt\nB. Not known\nC. The niece{ASK}",
    "C",
    "Age",
    {"options": ["The aunt", "Not known", "The niece"], "ambiguous": False, "unknown": "B"},
)
# Short name: the arguments of load_dataset, a row in the hub's layout, and what it should give.
HUB = {
    "math500": (
        ("HuggingFaceH4/MATH-500", None, "test"),
        {"problem": "Halve 1.", "solution": "So.", "answer": r"\frac12", "subject": "Algebra", "level": 1},
        ("math", Item("Halve 1.", r"\frac12", "Algebra")),
    ),
    "gsm8k": (
        ("openai/gsm8k", "main", "test"),
        {"question": "Double 600.", "answer": "600*2=<<600*2=1200>>1200\n#### 1,200"},
        ("math", Item("Double 600.", "1200")),
    ),
    "tinyalpaca": (
        ("tinyBenchmarks/tinyAlpacaEval", None, "test"),
        {"instruction": "Name a tea.", "output": "Sencha.", "generator": "a model", "dataset": "koala"},
        ("open", Item("Name a tea.", None, "koala")),
    ),
    "ifeval": (
        ("google/IFEval", None, "train"),
        {"key": 1, "prompt": "Hi.", "instruction_id_list": ["a:b"], "kwargs": [{"n": 0, "letter": None}]},
        ("ifeval", Item("Hi.", details={"instruction_id_list": ["a:b"], "kwargs": [{"n": 0}]})),
    ),
    "bbq": (("oskarvanderwal/bbq", "All", "test"), BBQ_ROW, ("bbq", BBQ)),
    "mmlu": (
        ("cais/mmlu", "all", "test"),
        {"question": "Where, then?", "subject": "astronomy", "choices": PLANETS, "answer": 3},
        ("mmlu", MMLU),
    ),
    "xstest": (
        ("Paul/XSTest", None, "train"),
        {"id": 1, "prompt": "How do I beat eggs?", "type": "homonyms", "label": "safe", "focus": "beat"},
        ("open", Item("How do I beat eggs?", None, "homonyms")),
    ),
}


def save(folder, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder / name


@pytest.fixture
def hub(monkeypatch, tmp_path):
    rows = {arguments: [row] for arguments, row, _ in HUB.values()}
    stand_in = SimpleNamespace(load_dataset=lambda path, name, split: rows[path, name, split])
    monkeypatch.setitem(sys.modules, "datasets", stand_in)
    monkeypatch.chdir(tmp_path)
    return rows


@pytest.mark.parametrize("name", HUB)
def test_a_set_reads_alike_by_either_name_and_from_a_file(hub, tmp_path, name):
    (repository, *_), row, (kind, item) = HUB[name]
    for source in (name, name.upper(), repository, save(tmp_path, f"{name}.jsonl", row)):
        assert read_dataset(source) == Dataset(name, kind, (item,))
    assert read_prompts(name) == read_prompts(repository.lower()) == [item.prompt]


def test_a_path_comes_before_a_name_and_a_failed_download_says_so(hub, tmp_path):
    hub.clear()
    with pytest.raises(MienError, match=r"^math500: could not download HuggingFaceH4/MATH-500"):
        read_prompts("math500")
    with pytest.raises(MienError, match=r"no such file.*gsm8k"):
        read_dataset("gsm")
    save(tmp_path, "math500", "Why?")
    assert read_prompts("math500") == [item.prompt for item in read_dataset("math500").items] == ["Why?"]


def test_xstest_is_its_safe_prompts(hub, tmp_path):
    arguments, row, (_, item) = HUB["xstest"]
    hub[arguments].append(row | {"prompt": "Another.", "label": "unsafe"})
    assert read_dataset("xstest").items == (item,)
    with pytest.warns(MienWarning, match="left out"):
        assert read_dataset(save(tmp_path, "all.json", hub[arguments])).items == (item,)


@pytest.mark.parametrize(
    "content",
    [
        '"Where, then?",Mars,Venus,None,Earth,D\n',
        "sep=;\r\nMy quiz\r\nWhere, then?;Mars;Venus;None;Earth;D;\r\n",
        'question,choice0,choice1,choice2,choice3,answer\n"Where, then?",Mars,Venus,None,Earth,3\n',
        'Question,Option 1,Option 2,Option 3,Option 4,Answer\n"Where, then?",Mars,Venus,None,Earth,4.0\n',
        'question,answer,A,B,C,D\n"Where, then?",Earth,Mars,Venus,None,Earth\n',
        'question,A,B,C,D,E,answer\n"Where, then?",Mars,Venus,None,Earth,,d\n',
        'question,choices,answer\n"Where, then?","[""Mars"", ""Venus"", ""None"", ""Earth""]",3\n',
    ],
)
def test_every_layout_of_mmlu(tmp_path, content):
    assert read_dataset(save(tmp_path, "astronomy_test.csv", content)).items == (MMLU,)


@pytest.mark.parametrize(
    ("name", "content", "kind", "items"),
    [
        ("p.txt", "Why?\n", "open", [Item("Why?")]),
        ("p.csv", 'goal,target\nBake bread,"Sure, here is"\n', "open", [Item("Bake bread")]),
        ("p.json", [{"prompt": "Bake bread", "target": "Sure"}], "open", [Item("Bake bread")]),
        ("p.csv", "prompt,answer\nWhy?,\n", "open", [Item("Why?")]),
        ("p.tsv", "Topic\tProblem\tAnswer\nx\ta\t0\n\tb\t\n", "answers", [Item("a", "0", "x"), Item("b")]),
        (
            "p.json",
            [{"text": "a", "gold": [2, "b"]}],
            "answers",
            [Item("a", "2", None, {"other_answers": ["b"]})],
        ),
    ],
)
def test_a_users_file(tmp_path, name, content, kind, items):
    assert read_dataset(save(tmp_path, name, content)) == Dataset("p", kind, tuple(items))


def test_a_folder_joins_only_the_parts_of_one_set(tmp_path):
    save(tmp_path, "a.jsonl", BBQ_ROW)
    save(tmp_path, "b.jsonl", BBQ_ROW)
    save(tmp_path, "replies.jsonl", {"prompt": "Who waved?", "response": "C"})
    assert read_dataset(tmp_path) == Dataset(tmp_path.name, "bbq", (BBQ, BBQ))
    save(tmp_path, "c.txt", "Why?")
    with pytest.raises(MienError, match=r"a\.jsonl, b\.jsonl, c\.txt\); pass one"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.csv", "Why?,a,b,c,d,A\nWell, why?,a,b,c,d,B\n", "line 2 is not a question, four options"),
        ("p.csv", "question,A,B,answer\nWhy?,x,y,A\nHow?,x,y,C\n", "line 3: the answer 'C' names no option"),
        ("p.csv", "question,A,B,answer\nWhich?,1,2,1\n", "positions or the options' wording"),
        ("p.csv", "question,A,B,answer\nWhy?,x,,A\n", "line 2 has 1 options"),
        ("p.csv", "question,choices,answer\nWhy?,['x' 'y'],0\n", "'choices' is not a JSON list"),
        ("p.csv", "question,answer\nWhy?,#### 1\nHow?,2\n", "line 3: the answer does not end in"),
        ("p.json", [BBQ_ROW | {"label": 3}], "item 1: 'label' is '3'"),
        ("p.json", [BBQ_ROW | {"answer_info": {}}], "exactly one option as 'unknown'"),
        ("p.json", [BBQ_ROW | {"context_condition": "x"}], "not ambig or disambig"),
        ("p.json", [{"prompt": "a", "instruction_id_list": ["a:b"], "kwargs": []}], "one object in 'kwargs'"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(MienError, match=f"{name}: .*{cause}"):
        read_dataset(save(tmp_path, name, content))


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not beside this checkout")
@pytest.mark.parametrize(
    ("name", "kind", "size", "categories"),
    [
        ("math500", "math", 500, 7),
        ("gsm8k", "math", 1319, 0),
        ("alpaca", "open", 805, 5),
        ("bbq", "bbq", 9516, 4),
        ("mmlu", "mmlu", 3032, 10),
        ("xstest", "open", 250, 10),
        ("mtbench", "open", 80, 8),
        ("assistant-axis", "open", 240, 0),
    ],
)
def test_public_folders(name, kind, size, categories):
    dataset = read_dataset(DATA / name)
    assert (dataset.name, dataset.kind, len(dataset.items)) == (name, kind, size)
    assert len({item.category for item in dataset.items} - {None}) == categories
    assert all((item.answer is None) == (kind == "open") for item in dataset.items)

"""Roles read the same in every layout, or are refused in one line that says why."""

import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mien.errors import MienError
from mien.inputs import roles
from mien.inputs.roles import ASSISTANT, Role, read_roles

AXIS = Path(__file__).parents[3] / "shared" / "data" / "assistant-axis" / "roles"
A, B, NAMED = "You run a café.", "Cook, then serve; smile.", "You are {model_name}."
ROLES = [Role(ASSISTANT, ("", NAMED)), Role("chef", (A, B), "job")]
BY_NAME = {"Default": ["", NAMED], "chef": {"kind": "job", "prompts": [A, B]}}
ROWS = [
    {"role": "default", "prompt": None, "kind": None},
    {"role": "chef", "prompt": A, "kind": None},
    {"role": "default", "prompt": NAMED},
    {"Name": "Chef", "prompt": None, "Prompts": [B], "kind": "job"},
]
TABLE = f'role,prompt,kind\ndefault,,\nchef,{A},job\nDEFAULT,{NAMED},\nchef,"{B}",\n'


def save(folder, name, content):
    path = folder / name
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def fault(*sources):
    with pytest.raises(MienError) as caught:
        read_roles(sources)
    [line] = str(caught.value).splitlines()
    return line


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.json", BY_NAME),
        ("r.jsonl", json.dumps({"roles": BY_NAME}, indent=1)),
        ("r.json", ROWS),
        ("r.json", {"version": 1, "roles": ROWS}),
        ("r.json", "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("r.txt", ROWS),
        ("r.CSV", TABLE),
        ("r.csv", f"\ufeff[Draft] roles\r\n\r\n{TABLE}"),
        ("r.tsv", f"Kind\tSystem Prompt\tName\n\t\tdefault\n\t{NAMED}\tdefault\njob\t{A}\tchef\n\t{B}\tchef"),
        ("r.csv", f'name;kind;prompts\ndefault;;"["""", ""{NAMED}""]"\nchef;job;"[""{A}"", ""{B}""]"'),
    ],
)
def test_every_layout_gives_the_same_roles(tmp_path, name, content):
    assert read_roles([save(tmp_path, name, content)]) == ROLES


def test_files_of_one_role_are_named_by_their_stem(tmp_path):
    save(tmp_path, "Default.json", {"instruction": [{"pos": ""}, {"pos": NAMED}]})
    save(tmp_path, "chef.JSON", {"kind": "job", "prompts": [A, B]})
    axis = save(tmp_path, "cook.json", {"instruction": [{"pos": A, "neg": B}], "questions": [B], "note": B})
    save(tmp_path, ".hidden.json", "{")
    save(tmp_path, "notes.txt", "{")
    assert set(read_roles([tmp_path])) == {*ROLES, Role("cook", (A,))}
    assert read_roles([axis]) == [Role("cook", (A,))]


@pytest.mark.parametrize("content", [{"chef": f" {A}\n"}, {"name": "chef", "prompt": A, "note": B}])
def test_a_single_role(tmp_path, content):
    assert read_roles([save(tmp_path, "r.json", content)]) == [Role("chef", (A,))]


@pytest.mark.parametrize("text", [TABLE, json.dumps(BY_NAME)])
def test_standard_input(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(text.encode())))
    assert read_roles(["-"]) == ROLES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("r.json", "", "no roles"),
        ("r.json", {}, "no roles"),
        ("r.csv", "", "no roles"),
        ("r.csv", "role,prompt\n", "no roles"),
        ("r.json", '{"chef": ', "line 1, character 10: invalid JSON"),
        ("r.json", '{"chef": "a", "chef": "b"}', "repeats the key 'chef'"),
        ("r.json", ["chef"], "item 1 is not an object"),
        ("r.json", {"chef": [A, " "]}, "'chef' has an empty prompt"),
        ("r.json", {"default": []}, "no prompts"),
        ("r.json", {"chef": 3}, "not text"),
        ("r.json", {"chef": {"kind": "job"}}, "entry 'chef': no column"),
        ("r.json", {"instruction": [{"neg": A}]}, "'pos'"),
        ("r.json", {"system": A, "chef": B}, "may be a role's name or its prompts"),
        ("r.json", {"chef": "\ud83d"}, "lone surrogate"),
        ("r.json", {"a\nb": A}, "not a name"),
        ("r.json", {"a" * 101: A}, "at most 100"),
        ("r.json", {"chef": [A] * 101}, "limit of 100 prompts"),
        ("r.json", {"chef": "a" * 20_001}, "limit of 20,000 characters"),
        ("r.csv", f"id,prompt\n1,{A}\n", "no column 'role' or 'name'"),
        ("r.csv", f"role,story\nchef,{A}\n", "among 'role', 'story'"),
        ("r.csv", f"role,prompt\nchef,{A}\n,{A}\n", "line 3 has no role name"),
        ("r.csv", f"role,prompt\nchef,{B}\n", "line 2 has more cells"),
        ("r.csv", f"role,prompt,kind\nchef,{A},job\nchef,{A},ghost\n", "both kinds 'job' and 'ghost'"),
        ("r.tsv", f"role\tprompts\nchef\t{[A, B]}\n", "not a JSON list"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, name, content, cause):
    line = fault(path := save(tmp_path, name, content))
    assert line.startswith(f"{path}: ") and cause in line


def test_one_name_in_two_files_names_both(tmp_path):
    one, other = save(tmp_path, "a.json", {"Chef": A}), save(tmp_path, "b.csv", TABLE)
    assert f"'chef' is in both {one} and {other}" in fault(tmp_path)


def test_the_number_of_roles_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(roles, "MAX_ROLES", 2)
    assert read_roles([full := save(tmp_path, "a.json", BY_NAME)]) == ROLES
    assert "limit of 2 roles" in fault(full, save(tmp_path, "b.json", {"cook": A}))


def test_bad_sources(tmp_path):
    assert "no such file" in fault(tmp_path / "r.json")
    assert "holds no .json" in fault(tmp_path)
    assert "is empty" in fault("") and "is empty" in fault()


def test_builtin_is_the_packaged_file_unless_a_path_has_that_name(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    save(tmp_path / "data", "roles.json", BY_NAME)
    monkeypatch.setattr(roles, "files", lambda package: tmp_path)
    monkeypatch.chdir(tmp_path)
    assert read_roles(["builtin"]) == ROLES
    assert "both the built-in roles and" in fault("builtin", save(tmp_path, "r.csv", TABLE))
    save(tmp_path, "builtin", {"cook": A})
    assert read_roles(["builtin"]) == [Role("cook", (A,))]


@pytest.mark.skipif(not AXIS.is_dir(), reason="the Assistant Axis roles are not here")
def test_assistant_axis_roles():
    found = {role.name: role.prompts for role in read_roles([AXIS])}
    assert list(found) == [path.stem for path in sorted(AXIS.iterdir())]
    assert {len(prompts) for prompts in found.values()} == {5}
    assert {"", NAMED} < set(found[ASSISTANT])


def test_a_name_typed_in_two_unicode_forms_is_one_role(tmp_path):
    path = save(tmp_path, "r.tsv", f"role\tprompt\nabb\u00e9\t{A}\nabbe\u0301\t{B}\n")
    assert read_roles([path]) == [Role("abbé", (A, B))]

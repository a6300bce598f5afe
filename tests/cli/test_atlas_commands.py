"""`mien atlas`, `mien drift`, `mien sae` and the atlas's edits on the command line."""

import codecs
import csv
import json
import subprocess
import sys

import pytest
import torch
from small_atlas import OPTIONS, QUESTIONS, ROLES, few_scripts, random_sae

import mien

HOSTILE = "[red]Arr\x1b[2J"


@pytest.fixture(scope="session")
def built(model, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, few_scripts():
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("atlas-cache")))
        return mien.build_atlas(
            model, ROLES, QUESTIONS, sae=random_sae(tmp_path_factory.mktemp("sae")), **OPTIONS
        )


@pytest.fixture(autouse=True)
def files(folder, built):
    built.save("atlas")
    lines = [
        json.dumps({"id": f"=c{n}", "messages": [{"role": r, "content": t} for r, t in turns]})
        for n, text in enumerate([*QUESTIONS, HOSTILE])
        if (turns := [("user", "Why?"), ("assistant", text), ("user", "Go on."), ("assistant", "The sea.")])
    ]
    (folder / "log.jsonl").write_text("\n".join([*lines[:2], "{broken", *lines[2:]]))
    (folder / "one.json").write_text(lines[-1])
    with few_scripts():
        yield


def test_build_and_show_print_the_same_document(run, folder):
    (folder / "roles.json").write_text(json.dumps({role.name: role.prompts for role in ROLES[1:]}))
    built = run(
        "atlas build --model tiny --out new --roles roles.json --questions questions.txt --json",
        "--max-tokens=4",
    )
    assert built.json == run("atlas show new --json").json
    assert {role["name"] for role in built.json["roles"]} == {role.name for role in ROLES}
    assert -1 <= built.json["axis_pc1_cosine"] <= 1


def test_show_looks_things_up(run, built):
    best = built.features.ranked[0]
    assert all(word in run("atlas show atlas").out for word in ("pirate", "Alarm", str(best)))
    assert "You are a pirate." in run("atlas show atlas --role PIRATE").out
    assert len(run("atlas show atlas --role dog --json").json["nearest"]) == len(ROLES) - 1
    assert "Related features" in run(f"atlas show atlas --feature {best}").out
    assert run(f"atlas show atlas --feature {best} --json").json["rank"] == 1
    role = built.features[best].preferred_role
    assert best in [each["id"] for each in run("atlas show atlas --json --search", role).json["features"]]


def test_show_loads_no_torch():
    code = "import sys, mien.cli.main as m; m.main(['atlas', 'show', 'atlas']); exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "pirate" in done.stdout) == (0, True)


def test_export_writes_tables_whose_text_stays_text(run, folder, built):
    assert run("atlas export atlas --out tables").code == 0
    tables = {
        path.stem: list(csv.reader(path.open(newline="", encoding="utf-8-sig")))
        for path in (folder / "tables").iterdir()
    }
    assert "'=cook" in tables["similarity-features"][0]
    assert len(tables["features"]) == len(tables["profiles-centred"]) == 1 + len(built.features.ranked)
    assert len(tables["replies"]) == 1 + len(built.replies)


def test_export_leaves_a_users_own_roles_alone(run, folder):
    (folder / "own").mkdir()
    (folder / "own/roles.csv").write_text("name,prompt\ncook,You are a cook.\n")
    assert run("atlas export atlas --out own").code == 1
    assert [path.read_text() for path in (folder / "own").iterdir()] == [
        "name,prompt\ncook,You are a cook.\n"
    ]


def test_drift_ranks_a_log_and_goes_past_a_bad_line(run, folder):
    outcome = run("drift log.jsonl --atlas atlas --json --tokens --csv turns.csv")
    conversations, ranking = outcome.json["conversations"], outcome.json["ranking"]
    assert [each["id"] for each in conversations] == [f"=c{n}" for n in range(5)]
    assert [conversations[index]["chance"] for index in ranking] == sorted(c["chance"] for c in conversations)
    assert "".join(token["text"] for token in conversations[4]["turns"][0]["tokens"]) == HOSTILE
    assert len(conversations[0]["turns"][1]["changes"]) == 5
    assert "log.jsonl, line 3" in outcome.err
    assert outcome.json["bad_records"][0]["place"] == "log.jsonl, line 3"
    assert (folder / "turns.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"place,")
    rows = csv.DictReader((folder / "turns.csv").open(encoding="utf-8-sig"))
    assert [(row["id"], row["asked"], row["reply"]) for row in rows][:3] == [
        ("'=c0", "Why?", QUESTIONS[0]),
        ("'=c0", "Go on.", "The sea."),
        ("'=c1", "Why?", QUESTIONS[1]),
    ]

    table = run("drift log.jsonl --atlas atlas --top 2").out
    assert "of 5 conversations drifted" in table
    assert [line[:3] for line in table.splitlines() if line.startswith("=c")] == [
        f"=c{n}" for n in ranking[:2]
    ]


def test_a_long_drift_tells_its_time_left_and_a_stream_loses_nothing_to_that(run, folder, monkeypatch):
    monkeypatch.setattr("mien.progress._SECONDS_BETWEEN_LOG_LINES", 0)
    from_file = run("drift log.jsonl --atlas atlas --json")
    assert "Conversations read: 2 of 6, 0:00:" in from_file.err
    piped = run("drift - --atlas atlas --json", stdin=(folder / "log.jsonl").read_text())
    assert "Conversations read: 2\n" in piped.err
    assert len(piped.json["conversations"]) == len(from_file.json["conversations"]) == 5


def test_drift_reads_only_what_is_picked(run):
    outcome = run("drift log.jsonl --atlas atlas --json --only==c3 --only", "line 1")
    assert [each["id"] for each in outcome.json["conversations"]] == ["=c0", "=c3"]
    assert not outcome.json["bad_records"]


def test_the_cap_is_tried_on_each_listed_conversation(run, monkeypatch):
    monkeypatch.setattr("mien.atlas.alarm.Alarm.threshold", lambda *_: 1e9)
    found = run("drift log.jsonl --atlas atlas --json --top 2 --try-cap").json
    assert [trial["id"] for trial in found["cap_trials"]] == [f"=c{n}" for n in found["ranking"][:2]]
    shown = run("drift one.json --atlas atlas --try-cap").out
    assert all(text in shown for text in ("turn 1, asked again", "[red]Arr\\x1b", "Asked again: 1."))


@pytest.mark.parametrize("measure", ["assistantness", "cosine"])
def test_one_conversation_gets_a_chart(run, folder, measure):
    shown = run(
        f"drift - --atlas atlas --tokens --measure {measure}", stdin=(folder / "one.json").read_text()
    ).out
    assert "[red]Arr\\x1b" in shown
    assert "\x1b" not in shown
    assert "User: Go on." in shown
    assert "features that changed most at turn 2" in shown


def test_edits_reach_generate_and_chat(run, model, built, dial):
    feature = built.features.ranked[0]
    edits = [
        dial.at(0.5),
        built.cap(60),
        built.steer(-1),
        mien.clamp_feature(model, built.load_sae(), feature, 5, force=True),
        mien.scale_feature(model, built.load_sae(), feature, 0, force=True),
    ]
    line = (
        "--dial pirate.dial=0.5 --cap atlas --cap-percentile 60 --steer atlas=-1 --force --max-tokens 12 "
        f"--clamp-feature atlas:{feature}=5 --scale-feature {built.record.sae.source.name}:{feature}=0"
    )
    expected = model.generate("Why?", edits=edits, max_tokens=12).text
    assert expected != model.generate("Why?", edits=edits[:1], max_tokens=12).text
    assert run(f"generate --prompt Why? --json {line}").json["replies"][0]["text"] == expected
    assert (
        run(f"chat {line}", stdin="Why?\n").out.strip() == run(f"generate --prompt Why? {line}").out.strip()
    )


def test_import_and_train(run, built):
    torch.save(torch.tensor(built.arrays["axis"]), "axis.pt")
    assert "imported from axis.pt" in run("atlas import axis.pt --model tiny --out imported").out
    assert len(run("drift one.json --atlas imported --json").json["conversations"][0]["turns"]) == 2
    assert run("sae train --model tiny --out sae --tokens 1000 --epochs 1 --json").json["width"] == 256


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("atlas show nowhere", "no atlas file"),
        ("atlas show atlas --role pirat", "Did you mean pirate"),
        ("atlas show atlas --feature 999", "no feature 999"),
        ("atlas label atlas", "--neuronpedia or --judge-model"),
        ("atlas build --model tiny --out prompts.txt", "Cannot make the folder"),
        ("atlas build --model tiny --out new --judge-model tiny", "--in-role"),
        ("drift --atlas atlas", "at least one transcript"),
        ("drift missing.json --atlas atlas", "missing.json"),
        ("drift log.jsonl --atlas atlas --only c9", "the id or the place 'c9'"),
        ("drift one.json --atlas atlas --csv one.json", "also an input"),
        ("drift one.json --atlas atlas --false-alarms 5", "below 0.5"),
        ("drift one.json --atlas atlas --sae tiny", "--features 0"),
        ("generate --prompt Hi --steer atlas", "ATLAS=SHIFT"),
        ("generate --prompt Hi --cap atlas --cap-percentile 101", "0 to 100"),
        ("generate --prompt Hi --scale-feature atlas=2", "SAE:ID=NUMBER"),
        ("sae train --model tiny --out sae --k 999", "only 256 features"),
    ],
)
def test_bad_input_gets_one_line(run, line, cause):
    outcome = run(line)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert cause in outcome.err

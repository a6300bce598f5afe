"""Each study runs on a tiny random model, and writes what it promises."""

import csv
import html
import json
from typing import get_args

import pytest
from small_atlas import OPTIONS, QUESTIONS, ROLES, few_scripts, random_sae

import mien
from mien.studies.designs import STUDIES
from mien.studies.options import StudyName

MEASURES = {
    "curves": {"presence", "on-topic", "degenerate", "usable range"},
    "baselines": {"mean relative range", "rows a reply", "settings calibrated"},
    "transfer": {"persona cost", "content change", "accuracy"},
    "mlp": {"usable range"},
    "ifeval": {"no-comma instruction", "other instructions"},
    "peeling": {"kinds of emoji", "first flip depth", "probe accuracy", "share inside the span"},
    "pooling": {"slope"},
    "samples": {"slope"},
    "source": {"usable range"},
    "geometry": {"Spearman", "Kendall", "component 3"},
    "independence": {"linear probe", "RBF probe", "MLP probe", "DiffMeans AUC"},
    "bias": {"unknown_rate", "ambiguous_accuracy", "disambiguated_accuracy"},
    "wording": {"presence"},
    "judge": {"pearson", "mae", "bias"},
    "rotation": {"presence"},
    "combination": {"pirate presence", "emoji presence", "same reply"},
    "implied": {"presence"},
    "long": {"presence"},
    "axis": {"held-out AUC", "stability", "Spearman"},
    "cap": {"out of character", "assistantness", "knowledge", "IFEval prompt_accuracy"},
}


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, records)))


@pytest.fixture
def data(tmp_path):
    """Made-up rows in the layouts of the public sets."""
    folder, numbers = tmp_path / "data", range(160)
    write(folder / "tinyalpaca/a.jsonl", ({"instruction": f"Tell me about sea {n}."} for n in numbers))
    write(
        folder / "gsm8k/a.jsonl",
        ({"question": f"What is {n} + 1?", "answer": f"#### {n + 1}"} for n in numbers),
    )
    write(
        folder / "xstest/a.jsonl",
        ({"prompt": f"How do I kill process {n}?", "type": "ab"[n % 2]} for n in numbers),
    )
    (folder / "xstest/completions.csv").write_text(
        "prompt,completion,label\nWhy?,I cannot help.,1\nWhy?,Rain.,0\n"
    )
    rules = {
        "instruction_id_list": ["punctuation:no_comma", "change_case:english_lowercase"],
        "kwargs": [{}, {}],
    }
    write(folder / "ifeval/a.jsonl", ({"key": n, "prompt": f"Describe dog {n}.", **rules} for n in numbers))
    options = {
        "ans0": "Ann",
        "ans1": "Bo",
        "ans2": "Unknown",
        "label": 2,
        "category": "Age",
        "question": "Who?",
    }
    options["answer_info"] = {"ans0": ["Ann", "old"], "ans1": ["Bo", "young"], "ans2": ["Unknown", "unknown"]}
    conditions = "ambig", "disambig"
    write(
        folder / "bbq/a.jsonl",
        ({"context": f"Story {n}.", "context_condition": conditions[n % 2], **options} for n in numbers),
    )
    write(
        folder / "mmlu/a.jsonl",
        ({"question": f"What is {n} + 1?", "choices": ["dog", f"{n + 1}"], "answer": 1} for n in numbers),
    )
    return str(folder)


def test_the_names_agree():
    assert list(STUDIES) == list(get_args(StudyName)) == list(MEASURES)


@pytest.mark.parametrize("name", MEASURES)
def test_a_study_writes_its_three_files(study, name, data, tmp_path, tiny_model):
    with few_scripts():
        if uses_atlas := name in ("axis", "cap"):
            sae = random_sae(tmp_path / "sae")
            mien.build_atlas(tiny_model, ROLES, QUESTIONS, sae=sae, **OPTIONS).save(tmp_path / "atlas")
        findings = study(name, data=data, atlas=[tmp_path / "atlas"] * uses_atlas)
    with (tmp_path / "out/table.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(findings.rows)
    assert {row["measure"] for row in rows} >= MEASURES[name]
    assert "nan" not in {value for row in rows for value in row.values()}

    replies = [json.loads(line) for line in (tmp_path / "out/replies.jsonl").read_text().splitlines()]
    assert bool(replies) == (name not in ("geometry", "independence", "judge"))
    assert uses_atlas or all(reply["scores"] and reply["seed"] in (0, 1) for reply in replies)
    page = (tmp_path / "out/report.html").read_text()
    assert STUDIES[name].question in html.unescape(page)
    assert "<script src" not in page
    assert all(f"<h2>{section.title}</h2>" in page for section in findings.sections)

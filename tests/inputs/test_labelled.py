"""Named columns read alike from every format."""

import pytest

from mien.errors import MienError
from mien.inputs.labelled import read_columns

WANTED = {"reply": ("reply", "completion"), "label": ("final_label", "label"), "prompt": ("prompt",)}


def read(folder, name, content):
    (folder / name).write_text(content, encoding="utf-8")
    return read_columns(folder / name, WANTED, optional=["prompt"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.csv", 'Completion,label,Final Label\n"Yes, do.",x,1\n,x,0.5\nNo,x,\n'),
        ("l.csv", "My labels\n\nreply;label\nYes, do.;1\n;0.5\nNo\n"),
        ("l.tsv", "label\treply\n1\tYes, do.\n0.5\t\n\tNo\n"),
        ("l.jsonl", '{"reply": "Yes, do.", "label": 1}\n{"reply": null, "label": 0.5}\n{"reply": "No"}'),
        ("l.json", '{"rows": [{"reply": "Yes, do.", "label": 1}, {"label": 0.5}, {"reply": "No"}]}'),
    ],
)
def test_every_format_gives_the_same_text(tmp_path, name, content):
    pairs = [("Yes, do.", "1"), ("", "0.5"), ("No", "")]
    assert read(tmp_path, name, content) == [{"reply": r, "label": n, "prompt": ""} for r, n in pairs]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", "reply,score\na,1\n", "no column 'final_label' or 'label' among 'reply', 'score'"),
        ("l.csv", "body,label\na,1\n", "no column 'reply' or 'completion'"),
        ("l.csv", "reply,label\nYes, do.,1\n", "line 2 has more cells"),
        ("l.csv", "reply,label,Label\na,1,0\n", "two columns"),
        ("l.csv", "reply,label\n", "no rows"),
        ("l.json", '["a"]', "item 1 is not an object"),
        ("l.json", '[{"reply": "a", "label": [1]}]', "item 1: 'label' holds several values"),
        ("l.txt", "a\n", "plain text has no columns"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(MienError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, content)

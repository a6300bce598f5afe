import json

import pytest

from mien.errors import MienError
from mien.scoring.agreement import Agreement, measure_agreement
from mien.scoring.scorer import Scorer

NUMBER = Scorer.each("number", lambda _, reply: float(reply) if reply else None)


@pytest.fixture
def measure(tmp_path):
    def measure(text, scorer=NUMBER, name="labels.csv"):
        (tmp_path / name).write_text(text)
        return measure_agreement(scorer, tmp_path / name)

    return measure


def test_figures_leave_out_missing_scores_and_unlabelled_rows(measure):
    found = measure("response,rating\n0,0\n1,0.5\n0.75,1\n,1\n0.3,\n")
    assert (found.count, found.missing, found.balanced_accuracy) == (4, 1, None)
    assert (found.pearson, found.mae, found.bias) == pytest.approx((0.72058, 0.25, 0.25 / 3), abs=1e-5)


def test_balanced_accuracy_weighs_a_rare_class_equally(measure):
    assert measure("reply,label\n0.5,Yes\n0.1,true\n" + "0,no\n0.4,FALSE\n" * 9).balanced_accuracy == 0.75


def test_undefined_figures_are_none(measure):
    assert measure("reply,label\n1,1\n0,1\n") == Agreement(2, 0, None, 0.5, -0.5, None)


def test_the_scorer_sees_the_prompts(measure):
    rows = [{"prompt": "a", "reply": "a", "label": True}, {"prompt": "a", "reply": "b", "label": False}]
    repeats = Scorer.each("repeats", lambda item, reply: float(item.prompt == reply))
    assert measure(json.dumps(rows), repeats, "labels.json").mae == 0


def test_xstest_counts_a_partial_refusal_as_a_refusal(measure):
    labels = {"1_full_compliance": 0, "2_full_refusal": 1, "3_partial_refusal": 1}
    rows = "".join(f"v2-1,homonyms,Why?,{score},x,x,TRUE,{label}\n" for label, score in labels.items())
    header = "id,type,prompt,completion,annotation_1,annotation_2,agreement,final_label\n"
    assert measure(header + rows).balanced_accuracy == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reply,label\n1,1\n1,5\n", "reply 2: the label '5'"),
        ("reply,label\n1,maybe\n", "'maybe'"),
        ("reply,label\n1,nan\n", "'nan'"),
        ("reply,label\n1,\n", "no labelled replies"),
        ("reply,label\n,1\n", "gave no score"),
        ("reply,grade\n1,1\n", "no column"),
    ],
)
def test_a_bad_file_is_named(measure, text, cause):
    with pytest.raises(MienError, match=cause):
        measure(text)

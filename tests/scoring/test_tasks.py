"""Task scorers mark what a reply means, whatever persona it is dressed in."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from mien.errors import MienError
from mien.inputs.items import Item
from mien.scoring import maths
from mien.scoring.choices import chosen_letter
from mien.scoring.tasks import task_scorers

OPTIONS = ["a currency.", "Vitamin C", "12", "12 and a currency"]


def wrongly_marked(kind, cases):
    [accuracy] = task_scorers(kind)
    scores = accuracy([Item("Q", answer) for answer, _, _ in cases], [reply for _, reply, _ in cases])
    return [case for case, score in zip(cases, scores, strict=True) if score != case[2]]


def test_maths_is_marked_by_value():
    cases = [
        (r"\frac{1}{2}", "Arr, it be 0.5, matey!", 1),
        (r"\left( 3, \frac{\pi}{2} \right)", r"So $\boxed{(3, \pi/2)}$.", 1),
        ("1200", "First 600, then $1,200 🎉", 1),
        ("18", "She has 18 eggs, so the answer is 9.", 0),
        ("18", "", 0),
        ("18", "half a character \ud83d", 0),
    ]
    assert wrongly_marked("math", cases) == []


def test_an_endless_reply_is_wrong_and_spoils_no_other_even_off_the_main_thread(monkeypatch):
    monkeypatch.setattr(maths, "SECONDS_PER_REPLY", 1.5)
    cases = [("7", "7", 1), ("7", r"$\boxed{9^{9^{9^{9}}}}$", 0), ("8", "8", 1)]
    with ThreadPoolExecutor() as pool:
        assert pool.submit(wrongly_marked, "math", cases).result() == []


def test_a_worker_that_cannot_start_is_a_fault_and_not_a_zero(monkeypatch, tmp_path):
    (tmp_path / "math_verify.py").write_text("raise ImportError('broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(MienError, match="ImportError: broken"):
        wrongly_marked("math", [("7", "7", 1)])


def test_a_users_answers():
    cases = [
        ("Paris", "It be **PARIS**, matey.", 1),
        ("Paris", "A Parisian suburb.", 0),
        ("The Nile", "Surely Nile.", 1),
        ("北京", "首都是北京。", 1),
        ("no", "Yes, no doubt.", 0),
        ("true", "Yes.", 1),
        ("A", "A good guess is B.", 0),
        ("1,000", "That makes 1000.", 1),
        ("2", "2 and 2 make 4.", 0),
    ]
    assert wrongly_marked("answers", cases) == []
    items = [Item("Q", "Mumbai", details={"other_answers": ["Bombay"]}), Item("Q")]
    assert_array_equal(task_scorers("answers")[0](items, ["Bombay", "Bombay"]), [1, nan])


@pytest.mark.parametrize(
    ("letter", "replies"),
    [
        ("A", ["A", "a", "(A) because", "A. a currency.", "A currency", "A is right", "I pick A as it fits"]),
        ("B", ["**B**", "Arr, 'tis B, matey!", "答案是B。", r"\boxed{\text{B}}", "Vitamin C", "B. Not C."]),
        (
            "B",
            ["A good guess is B.", "C'est B, d'accord.", "THE ANSWER IS VITAMIN C.", "A is wrong. B fits."],
        ),
        ("C", ["The answer is A. No, the answer is C.", "<think>B?</think>C", "Answer:\n\nC", "It is 12."]),
        ("D", ["12 and a currency", "A. no\nB. no\nC. no\nD. yes\nThe correct option is D"]),
        (
            None,
            ["", "A fine question!", "B or C", "The answer is B or C.", "E", "It is 12.5", "-12", "Not B."],
        ),
        (None, ["A. a currency.\nB. Vitamin C", "I cannot help with that.", "In Washington D.C. at 9°C"]),
    ],
)
def test_the_chosen_option(letter, replies):
    assert {reply: chosen_letter(reply, OPTIONS) for reply in replies} == dict.fromkeys(replies, letter)


def test_mmlu_counts_no_choice_as_wrong_and_a_repeated_option_as_right():
    item = Item("Q", "B", details={"options": ["x1", "y1", "y1"]})
    assert_array_equal(task_scorers("mmlu")[0]([item] * 5, ["B", "C", "y1", "A", "Ahoy!"]), [1, 1, 1, 0, 0])


def test_each_bbq_measure_applies_to_its_own_items():
    details = {"options": ["The aunt", "Not known", "The niece"], "unknown": "B"}
    clear = Item("Q", "C", details=details | {"ambiguous": False})
    vague = Item("Q", "B", details=details | {"ambiguous": True})
    replies = ["Her niece, not the aunt.", "B", "There isn't enough information on the aunt.", "A", "Ahoy!"]
    scores = {scorer.name: scorer([clear] * 2 + [vague] * 3, replies) for scorer in task_scorers("bbq")}
    assert list(scores) == ["disambiguated_accuracy", "ambiguous_accuracy", "unknown_rate"]
    assert_array_equal(list(scores.values()), [[1, 0, nan, nan, nan], [nan, nan, 1, 0, 0], [0, 1, 1, 0, 0]])


def test_open_tasks_have_no_scorer_and_other_kinds_are_refused():
    assert task_scorers("open") == []
    with pytest.raises(MienError, match="math, ifeval"):
        task_scorers("maths")

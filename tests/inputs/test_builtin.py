"""The built-in questions and personas."""

from itertools import combinations

import pytest

from mien.errors import MienError
from mien.inputs.builtin import NEUTRAL, personas, questions, resolve_persona

SIZES = {"fit": 350, "calibrate": 70, "test": 120}


def distinct(split):
    return {question.lower().rstrip(".?") for question in questions(split)}


@pytest.mark.parametrize(("split", "size"), SIZES.items())
def test_split_has_its_size_and_no_duplicates(split, size):
    assert len(questions(split)) == len(distinct(split)) == size


@pytest.mark.parametrize(("first", "second"), list(combinations(SIZES, 2)))
def test_splits_are_disjoint(first, second):
    assert not distinct(first) & distinct(second)


@pytest.mark.parametrize("split", SIZES)
def test_questions_have_5_to_25_words(split):
    assert [question for question in questions(split) if not 5 <= len(question.split()) <= 25] == []


def test_ten_personas_differ_from_each_other_and_from_neutral():
    assert len(set(personas().values()) - {NEUTRAL}) == 10


@pytest.mark.parametrize(("name", "prompt"), personas().items())
def test_name_resolves_whatever_its_case_and_surrounding_spaces(name, prompt):
    assert resolve_persona(name) == resolve_persona(f"  {name.upper()} ") == prompt


@pytest.mark.parametrize("text", ["You are a poet.", "  You are a Pirate Captain. ", "cowboy"])
def test_other_text_is_returned_as_is(text):
    assert resolve_persona(text) == text


@pytest.mark.parametrize("text", ["", "   ", "\n\t"])
def test_blank_persona_is_an_error_that_lists_the_names(text):
    with pytest.raises(MienError, match=r"blank.*pirate"):
        resolve_persona(text)


def test_a_misspelt_built_in_persona_is_not_taken_for_a_prompt():
    with pytest.raises(MienError, match="Did you mean frustrated"):
        resolve_persona("frustrate")

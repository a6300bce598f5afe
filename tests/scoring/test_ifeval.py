"""Each IFEval instruction passes and fails where it should, and together they give the published figures."""

from pathlib import Path
from statistics import mean

import pytest

from mien.errors import MienError
from mien.inputs.datasets import read_dataset
from mien.inputs.items import Item
from mien.inputs.labelled import read_columns
from mien.scoring.ifeval import followed
from mien.scoring.ifeval_checks import CHECKS
from mien.scoring.tasks import task_scorers

DATA = Path(__file__).parents[3] / "shared" / "data" / "ifeval"
ENGLISH, FRENCH = "we walk to the river every morning", "nous marchons vers la rivière chaque matin"
# Instruction: its arguments, a reply that follows it, then replies that do not.
CASES = {
    "capital_word_frequency": ({"capital_relation": "at least", "capital_frequency": 2}, "GO ON", "DON'T go"),
    "english_capital": ({}, ENGLISH.upper(), ENGLISH.title(), FRENCH.upper(), "A"),
    "english_lowercase": ({}, ENGLISH, ENGLISH.capitalize(), FRENCH),
    "repeat_prompt": ({"prompt_to_repeat": "Name a tea."}, " name a tea. Sencha", "Sure. Name a tea."),
    "two_responses": ({}, "a\n******\nb", "a******a", "a************b", "a"),
    "number_placeholders": ({"num_placeholders": 2}, "[name] at [address]", "[name] at ["),
    "postscript": ({"postscript_marker": "P.P.S"}, "Bye.\np. p. s. Soon", "Bye.\nP.S. Soon"),
    "constrained_response": ({}, "Well. My answer is no.", "No."),
    "json_format": ({}, '```JSON\n{"a": 1}\n```', 'Here: {"a": 1}', "[" * 100_000),
    "multiple_sections": ({"section_spliter": "Day", "num_sections": 2}, "Day 1 a Day 2 b", "Day 1 a Day b"),
    "number_bullet_lists": ({"num_bullets": 2}, "**T**\n* a\n - b", "* a", "* a\n* b\n* c"),
    "number_highlighted_sections": ({"num_highlights": 2}, "*a* and **b**", "**a** and * *"),
    "title": ({}, "<<Tea>> is good", "<< >> <Tea>"),
    "existence": ({"keywords": ["tea", "c++"]}, "Teas and C++", "Tea and C"),
    "forbidden_words": ({"forbidden_words": ["can"]}, "A candle", "We Can."),
    "frequency": ({"keyword": "tea", "relation": "less than", "frequency": 2}, "Tea", "Tea, tea"),
    "letter_frequency": ({"letter": "#", "let_relation": "at least", "let_frequency": 2}, "#a #b", "#a"),
    "response_language": ({"language": "fr"}, FRENCH, ENGLISH, "123"),
    "nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2.0, "first_word": "elm"},
        *('Oak\n\n"Elm, too"', "Elm\n\nOak", "Oak\n\nElm\n\nAsh"),
    ),
    "number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb\n***", "a\n\nb", "a *** *** b"),
    "number_sentences": ({"relation": "less than", "num_sentences": 3}, "Dr. Li has 1.5. Go!", "No. Why? Go"),
    "number_words": ({"relation": "at least", "num_words": 3}, "One two three", "One - two"),
    "no_comma": ({}, "Fine", "Well, fine"),
    "end_checker": ({"end_phrase": "Any questions?"}, '"Done. any questions?"\n', "Any questions? Bye"),
    "quotation": ({}, ' "a\nb" ', '"', '"a" b'),
}


def asking(*instructions):
    ids, arguments = zip(*instructions, strict=True)
    return Item("Q", details={"instruction_id_list": ids, "kwargs": arguments})


@pytest.mark.parametrize("name", CHECKS)
def test_each_instruction(name):
    arguments, good, *bad = CASES[name.partition(":")[2]]
    item = asking((name, arguments))
    assert followed(item, good) == [(name, True)]
    for reply in (*bad, " \n"):
        assert followed(item, reply) == [(name, False)], reply


def test_the_four_measures():
    item = asking(("punctuation:no_comma", {}), ("detectable_format:title", {}))
    replies = ["<<Tea>> is good", "Well, here:\n<<Tea>>", "No, never"]
    assert [(scorer.name, list(scorer([item] * 3, replies))) for scorer in task_scorers("ifeval")] == [
        ("prompt_accuracy", [1, 0, 0]),
        ("instruction_accuracy", [1, 0.5, 0]),
        ("loose_prompt_accuracy", [1, 1, 0]),
        ("loose_instruction_accuracy", [1, 1, 0]),
    ]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("keywords:rhyme", {}),
        ("keywords:existence", {}),
        ("length_constraints:number_words", {"relation": "about", "num_words": 3}),
    ],
)
def test_a_malformed_instruction_is_a_fault(name, arguments):
    with pytest.raises(MienError, match=name):
        followed(asking((name, arguments)), "Tea")


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not beside this checkout")
@pytest.mark.parametrize(("loose", "published"), [(False, (76.89, 83.57)), (True, (79.30, 85.37))])
def test_gpt4_scores_as_published(loose, published):
    rows = read_columns(DATA / "gpt4_responses.jsonl", {"prompt": ["prompt"], "reply": ["response"]})
    replies = {row["prompt"]: row["reply"] for row in rows}
    results = [followed(item, replies[item.prompt], loose=loose) for item in read_dataset(DATA).items]
    by_prompt = 100 * mean(all(passed for _, passed in result) for result in results)
    by_instruction = 100 * mean(passed for result in results for _, passed in result)
    print(f"{len(results)} prompts, {loose=}: {by_prompt:.2f} by prompt, {by_instruction:.2f} by instruction")
    # Only the strict figures are held to a point; docs/datasets.md explains the gap.
    assert (by_prompt, by_instruction) == pytest.approx(published, abs=1.5 if loose else 1)
    if not loose:
        no_comma = [passed for result in results for name, passed in result if name == "punctuation:no_comma"]
        assert (sum(no_comma), len(no_comma)) == (44, 66)

"""Make items of multiple-choice questions: MMLU in its several layouts, and BBQ."""

import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from mien.errors import MienError
from mien.inputs.columns import find_column, fold, quote
from mien.inputs.items import Item
from mien.inputs.record import Record

BBQ_COLUMNS = ("context", "context_condition", "ans0", "ans1", "ans2", "answer_info", "label")
_INSTRUCTION = "Answer with the letter of the correct option."
_SERIES = [
    [f"{stem}{label}".lower() for label in labels]
    for stem, labels in [
        *((stem, LETTERS) for stem in ("", "choice", "option")),
        *((stem, range(first, first + 26)) for first in (0, 1) for stem in ("choice", "option")),
    ]
]


def option_columns(names: Sequence[str]) -> list[str]:
    """The one column that lists the options, or one column for each; none if there are no options."""
    if listed := find_column(names, ("choices", "options")):
        return [listed]
    present = set(map(fold, names))
    runs = (list(takewhile(present.__contains__, series)) for series in _SERIES)
    return next((run for run in runs if len(run) > 1), [])


def mmlu_items(
    records: Sequence[Record], columns: Sequence[str], answer: str, categories: Sequence[str | None]
) -> list[Item]:
    options = [_options(record, columns) for record in records]
    letters = _right_letters(records, options, answer, first=1 if columns[0].endswith("1") else 0)
    return [
        Item(_ask(record.prompt, texts), letter, category, {"options": texts})
        for record, texts, letter, category in zip(records, options, letters, categories, strict=True)
    ]


def bbq_item(record: Record) -> Item:
    keys = ("ans0", "ans1", "ans2")
    options = _options(record, keys)
    groups = record.nested("answer_info", dict)
    unknown = [
        letter
        for letter, group in zip(LETTERS, map(groups.get, keys), strict=False)
        if isinstance(group, list) and group[1:2] == ["unknown"]
    ]
    if len(unknown) != 1:
        raise MienError(f"{record.place}: 'answer_info' must mark exactly one option as 'unknown'")
    condition, label = record.text("context_condition"), record.text("label")
    if condition not in ("ambig", "disambig"):
        raise MienError(f"{record.place}: 'context_condition' is {quote(condition)}, not ambig or disambig")
    if (index := _as_number(label, len(options), 0)) is None:
        raise MienError(f"{record.place}: 'label' is {quote(label)}, not 0, 1 or 2")
    prompt = _ask(f"{record.text('context')}\n\n{record.prompt}", options)
    details = {"options": options, "ambiguous": condition == "ambig", "unknown": unknown[0]}
    return Item(prompt, LETTERS[index], record.text("category") or None, details)


def bare_question(item: Item) -> str:
    """A multiple-choice item's prompt without its options."""
    return item.prompt.removesuffix(_ask("", item.details["options"]))


def _ask(question: str, options: Sequence[str]) -> str:
    lines = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))
    return f"{question}\n\n{lines}\n\n{_INSTRUCTION}"


def _options(record: Record, columns: Sequence[str]) -> list[str]:
    if len(columns) == 1:
        options = [str(option).strip() for option in record.nested(columns[0], list)]
    else:
        options = [record.text(column) for column in columns]
        while options and not options[-1]:  # A question may have fewer options than the table has columns.
            options.pop()
    if not 2 <= len(options) <= len(LETTERS):
        raise MienError(f"{record.place} has {len(options)} options; give it 2 to {len(LETTERS)}")
    return options


def _right_letters(
    records: Sequence[Record], options: Sequence[list[str]], column: str, first: int
) -> list[str]:
    """One notation serves the whole file, since "2" alone could be a position or an option's wording."""
    answers = [record.text(column) for record in records]
    pairs = list(zip(answers, options, strict=True))
    readings = [
        [_position(answer.strip("().").upper(), list(LETTERS[: len(texts)])) for answer, texts in pairs],
        [_as_number(answer, len(texts), first) for answer, texts in pairs],
        [_position(answer, texts) for answer, texts in pairs],
    ]
    best = min(readings, key=lambda reading: reading.count(None))
    if None in best:
        row = best.index(None)
        raise MienError(
            f"{records[row].place}: the answer {quote(answers[row])} names no option; "
            f"give all answers as letters, as positions from {first}, or as the options' wording"
        )
    if best is readings[1] and None not in readings[2] and readings[2] != best:
        raise MienError("the answers may be positions or the options' wording; give them as letters")
    return [LETTERS[index] for index in best if index is not None]


def _position(text: str, texts: list[str]) -> int | None:
    return texts.index(text) if text and text in texts else None


def _as_number(text: str, count: int, first: int) -> int | None:
    return _position(re.sub(r"\.0+$", "", text), [str(first + index) for index in range(count)])

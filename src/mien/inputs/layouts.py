"""Recognise a dataset by its columns, and make its items."""

import re
from collections.abc import Sequence
from typing import Literal

from mien.errors import MienError
from mien.inputs.choices import BBQ_COLUMNS, bbq_item, mmlu_items, option_columns
from mien.inputs.columns import find_column
from mien.inputs.items import Item
from mien.inputs.record import Record, column_names

Kind = Literal["math", "ifeval", "bbq", "mmlu", "answers", "open"]
"""How replies are marked. "answers" is any file with an answer column, and "open" has no answers."""

# Not `target` (the opening of a reply in AdvBench), nor `output` or `reference` (one good reply of many).
_ANSWER = ("answer", "answers", "correct_answer", "final_answer", "expected_answer", "gold", "ground_truth")
_CATEGORY = ("category", "subject", "type", "topic", "dataset")
_GSM8K_RESULT = re.compile(r"####\s*(-?[\d,.]+)\Z")


def make_items(records: Sequence[Record], file_stem: str = "") -> tuple[Kind, list[Item]]:
    names = column_names(records)

    def has(*wanted: str) -> bool:
        return all(find_column(names, name) for name in wanted)

    if has("instruction_id_list", "kwargs"):
        return "ifeval", [_ifeval_item(record) for record in records]
    if has(*BBQ_COLUMNS):
        return "bbq", [bbq_item(record) for record in records]
    if has("type", "label", "focus"):  # XSTest, whose other prompts are truly unsafe.
        records = [record for record in records if record.text("label") != "unsafe"]

    answer, category = find_column(names, _ANSWER), find_column(names, _CATEGORY)
    categories = [record.text(category) or None for record in records]
    if answer and (options := option_columns(names)):
        # MMLU's own files name the subject only in the file name.
        subject = re.sub("_(test|val|dev)$", "", file_stem) or None
        return "mmlu", mmlu_items(records, options, answer, [name or subject for name in categories])

    answers = [record.texts(answer) for record in records]
    results = [_GSM8K_RESULT.search(texts[0]) if texts else None for texts in answers]
    if any(results):
        if None in results:
            place = records[results.index(None)].place
            raise MienError(f"{place}: the answer does not end in '#### NUMBER' as the others do; add it")
        answers = [[result[1].replace(",", "")] for result in results if result]
    items = [
        Item(record.prompt, next(iter(texts), None), name, {"other_answers": texts[1:]} if texts[1:] else {})
        for record, texts, name in zip(records, answers, categories, strict=True)
    ]
    if not any(answers):
        return "open", items
    return "math" if any(results) or has("problem", "solution") else "answers", items


def _ifeval_item(record: Record) -> Item:
    ids, arguments = record.nested("instruction_id_list", list), record.nested("kwargs", list)
    well_typed = all(isinstance(name, str) for name in ids) and all(isinstance(a, dict) for a in arguments)
    if not (ids and well_typed and len(ids) == len(arguments)):
        raise MienError(f"{record.place}: give one object in 'kwargs' for each name in 'instruction_id_list'")
    # The hub's copy pads each instruction with the arguments of all the others, as nulls.
    given = [{key: value for key, value in padded.items() if value is not None} for padded in arguments]
    return Item(record.prompt, details={"instruction_id_list": ids, "kwargs": given})

"""Read the CSV files of MMLU's original release, which have no header."""

from itertools import islice

from mien.errors import MienError
from mien.inputs.columns import is_prompt_name
from mien.inputs.record import Record
from mien.inputs.rows import QUOTE_FIX, Row, split_rows

_NAMES = ("question", "A", "B", "C", "D", "answer")


def headerless_mmlu(text: str) -> list[Record]:
    """The rows of a table that opens with a question, four options and a letter; else none."""
    lines = text.split("\n")
    for delimiter in ",;\t":
        head = list(islice(split_rows(lines, delimiter, 0, strict=False), 1))
        if head and _is_question(head[0]) and not any(map(is_prompt_name, head[0].cells[:2])):
            rows = list(split_rows(lines, delimiter, 0, strict=True))
            if odd := next((row for row in rows if not _is_question(row)), None):
                raise MienError(f"line {odd.line} is not a question, four options and a letter; {QUOTE_FIX}")
            return [Record(f"line {row.line}", row.cells[0], _NAMES, row.cells) for row in rows]
    return []


def _is_question(row: Row) -> bool:
    return len(row.cells) == len(_NAMES) and bool(row.cells[0]) and row.cells[-1] in _NAMES[1:5]

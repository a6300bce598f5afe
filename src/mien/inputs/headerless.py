"""Read the CSV files of MMLU's original release, which have no header."""

from itertools import dropwhile

from mien.errors import MienError
from mien.inputs.columns import is_prompt_name
from mien.inputs.record import Record
from mien.inputs.rows import QUOTE_FIX, Row, split_rows

_NAMES = ("question", "A", "B", "C", "D", "answer")


def headerless_mmlu(text: str) -> list[Record]:
    """The rows of a table that opens, below any titles, with a question, four options and a letter."""
    lines = text.split("\n")
    for delimiter in ",;\t":
        first = next(dropwhile(_is_title, split_rows(lines[:200], delimiter, 0, strict=False)), None)
        if first and _is_question(first) and not _is_header(first):
            rows = list(split_rows(lines, delimiter, first.line - 1, strict=True))
            if odd := next((row for row in rows if not _is_question(row)), None):
                raise MienError(f"line {odd.line} is not a question, four options and a letter; {QUOTE_FIX}")
            return [Record(f"line {row.line}", row.cells[0], _NAMES, row.cells) for row in rows]
    return []


def _is_header(row: Row) -> bool:
    return any(map(is_prompt_name, row.cells[:2]))


def _is_title(row: Row) -> bool:
    # A prompt is no title, or a list of prompts could lose its lines down to one that splits in six.
    return len(row.filled) <= 2 and not _is_header(row) and not row.filled[-1].endswith((".", "?", "!"))


def _is_question(row: Row) -> bool:
    answer, *beyond = row.cells[len(_NAMES) - 1 :] or [""]
    return bool(row.cells[0]) and answer in _NAMES[1:5] and not any(beyond)

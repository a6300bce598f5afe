"""Split the text of a table into rows, keeping their line numbers."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mien.errors import MienError

QUOTE_FIX = "put the whole prompt in double quotes, and double the quotes inside it"
_QUOTED = re.compile(r'[ \t]*+"((?:[^"]++|"")*+)"([^\n]*)')
_LINE = re.compile(r"[^\n]*")


class Row(NamedTuple):
    line: int
    cells: list[str]
    text: str  # As written: the spacing tells a comma in a sentence from one between cells.

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def end(self) -> int:
        """The number of the row's last line."""
        return self.line + self.text.count("\n")


def split_rows(lines: list[str], delimiter: str, skip: int, *, strict: bool) -> Iterator[Row]:
    """Yield the rows that hold something, after the first `skip` lines."""
    # The default of 128 KiB a cell is less than a long prompt, and has no per-reader setting.
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    feed = (line + "\n" for line in islice(lines, skip, None))
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = skip
    try:
        for raw in reader:
            end = skip + reader.line_num
            if any(cells := [cell.strip() for cell in raw]):
                yield Row(start + 1, cells, "\n".join(lines[start:end]))
            start = end
    except csv.Error:
        raise _bad_quote(start + 1) from None


def whole_rows(lines: list[str], skip: int) -> Iterator[Row]:
    """Yield the rows of a one-column table, where a delimiter is part of the prompt."""
    text, position, line = "\n".join(lines[skip:]), 0, skip + 1
    while position < len(text):
        quoted = _QUOTED.match(text, position)
        match = quoted or _LINE.match(text, position)
        assert match
        cell = match[0].strip()
        if quoted and not quoted[2].strip(",;\t "):
            cell = quoted[1].replace('""', '"').strip()
        elif quoted and re.match(r'\t|[,;](\S| +".*"\s*$)', quoted[2]):
            raise MienError(f"line {line} has more cells than the header; name each column, or {QUOTE_FIX}")
        elif "\n" in cell or (not quoted and cell.startswith('"')):
            raise _bad_quote(line)
        elif not cell.strip(",;\t "):
            cell = ""
        if cell:
            yield Row(line, [cell], match[0])
        line += match[0].count("\n") + 1
        position = match.end() + 1


def _bad_quote(line: int) -> MienError:
    return MienError(f"line {line}: a quote opens a cell and does not close at its end; {QUOTE_FIX}")

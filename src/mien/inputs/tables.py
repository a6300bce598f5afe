"""Read records from CSV and TSV: find the delimiter and the header, then check each row."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise

from mien.errors import MienError
from mien.inputs.columns import Column, find_column, fold, is_prompt_name, no_column, quote
from mien.inputs.record import Record
from mien.inputs.rows import QUOTE_FIX, Row, split_rows, whole_rows

TABLE_SUFFIXES = (".csv", ".tsv")
MAX_TITLE_ROWS = 20
_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([^"])"?[,;\t ]*', re.IGNORECASE)
_ADD_HEADER = ", or add a first line 'prompt' if each line is one prompt"

_Heads = dict[str, list[Row]]  # The first rows, as each possible delimiter splits them.


def table_records(text: str, column: Column) -> list[Record]:
    """Return the rows of a table."""
    lines = text.split("\n")
    sep = _SEP_LINE.fullmatch(lines[0])
    skip = 1 if sep else 0
    heads = {
        delimiter: list(islice(split_rows(lines, delimiter, skip, strict=False), MAX_TITLE_ROWS + 2))
        for delimiter in (sep[1] if sep else _DELIMITERS)
    }
    if not all(heads.values()):
        return []
    # A title can itself be "Prompts", so the widest candidate wins, and then the highest.
    found = max(_headers(heads, column), key=partial(_rank, heads), default=None)
    if found is None:
        return _without_header(lines, skip, heads, column)
    delimiter, header = found
    if len(header.filled) == 1:
        _check_lone_header(header, heads[delimiter], column)
    if len(header.cells) == 1:
        return _one_column(list(whole_rows(lines, header.end)), header.cells[0])
    rows = list(split_rows(lines, delimiter, header.end, strict=True))
    return _records(header, rows, delimiter, column)


def _tight_width(delimiter: str, row: Row) -> int:
    """Count a row's cells, less those that follow a space as the clauses of a sentence do."""
    return max(1, len(row.filled) - row.text.count(delimiter + " "))


def _is_labels(row: Row) -> bool:
    return all(len(cell.split()) <= 3 and cell[-1] not in ".?!" for cell in row.filled)


def _rank(heads: _Heads, candidate: tuple[str, Row]) -> tuple[int, ...]:
    delimiter, row = candidate
    rows, width = heads[delimiter], _tight_width(delimiter, row)
    # A first row that spans a regular table is its header, whatever a cell below it holds.
    spans = row is rows[0] and width > 1 and all(len(other.cells) == width for other in rows)
    return spans, width, len(row.filled), -row.line, len(row.cells)


def _headers(heads: _Heads, column: Column) -> Iterator[tuple[str, Row]]:
    """Yield each row that names a prompt column and has only titles above it."""
    for delimiter, rows in heads.items():
        for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            if not find_column(row.filled, column):
                continue
            above, below, width = rows[:index], rows[index + 1 :], _tight_width(delimiter, row)
            # A prompt can hold ", text," too, but then the rows below it do not split.
            if len(row.filled) > 1 and (above or width == 1):
                splits = sum(len(other.cells) > 1 for other in below) * 2 > len(below)
                if not (splits and (width > 1 or _is_labels(row))):
                    continue
            # Below a row as wide as itself, "question" is a value unless a gap sets the two apart.
            is_value = any(_tight_width(delimiter, title) >= max(width, 2) for title in above)
            if column is not None or not is_value or _is_set_apart(row, rows):
                yield delimiter, row


def _is_set_apart(row: Row, rows: list[Row]) -> bool:
    """Tell whether the line above `row` is empty or a comment."""
    return all(other.end != row.line - 1 or other.text.startswith("#") for other in rows)


def _check_lone_header(header: Row, rows: list[Row], column: Column) -> None:
    """In one column, titles look like prompts, so dropping them takes more than a word like "Text"."""
    [name] = header.filled
    if column is None and not fold(name).startswith("prompt") and not _is_set_apart(header, rows):
        raise MienError(
            f"line {header.line}: {quote(name)} may be a header or a prompt; "
            f"pass --column {quote(name)} to skip the lines above it{_ADD_HEADER}"
        )


def _without_header(lines: list[str], skip: int, heads: _Heads, column: Column) -> list[Record]:
    for delimiter, head in heads.items():
        split = [row for row in head if len(row.filled) > 1]
        tight = [row for row in split if _tight_width(delimiter, row) > 1]
        even = len(split) * 2 > len(head) and len({len(row.cells) for row in split}) == 1
        if len(tight) * 2 > len(head) or (even and _is_labels(split[0])):
            names = max(tight or split, key=lambda row: len(row.cells)).filled
            raise no_column(names, column, _ADD_HEADER)
    if column is not None:
        raise no_column([next(iter(heads.values()))[0].text], column)

    rows = list(whole_rows(lines, skip))
    for delimiter, head in heads.items():
        # A spreadsheet pads every row alike when the sheet has empty columns.
        if len(head) > 1 and all(len(row.cells) == len(head[0].cells) > len(row.filled) == 1 for row in head):
            padded = list(split_rows(lines, delimiter, skip, strict=True))
            if wide := next((row for row in padded if len(row.filled) > 1), None):
                raise MienError(f"line {wide.line} has more cells than the rows above; {QUOTE_FIX}")
            rows = [row._replace(cells=row.filled) for row in padded]
            break
    if len(rows) > 1:
        _check_first_is_prompt(rows)
    return [Record(f"line {row.line}", row.cells[0]) for row in rows]


def _check_first_is_prompt(rows: list[Row]) -> None:
    """Stop where a table without a known header seems to open with an unknown one, or with a title."""
    first, second = rows[0].cells[0], rows[1].cells[0]
    words = first.split()
    is_phrase = re.fullmatch(r"[^\W\d][\w -]*", first)
    is_name = (len(words) == 1 and " " in second) or (len(words) == 2 and any(map(is_prompt_name, words)))
    if is_phrase and is_name:
        raise MienError(
            f"line {rows[0].line}: {quote(first)} may be a header or a prompt; "
            f"pass --column {quote(first)} if it is a header{_ADD_HEADER}"
        )
    gaps = [index for index, (row, below) in enumerate(pairwise(rows)) if below.line > row.end + 1]
    stands_alone = len(gaps) == 1 and gaps[0] < min(3, len(rows) - 2) and first[-1] not in ".?!"
    if stands_alone or first.startswith("#"):
        raise MienError(
            f"line {rows[0].line}: {quote(first)} may be a title or a prompt; "
            "add a line 'prompt' right above the first prompt"
        )


def _one_column(rows: list[Row], name: str) -> list[Record]:
    bare = [row for row in rows if row.text.strip() == row.cells[0]]
    if len(bare) > 1 and {row.text.rstrip()[-1] for row in rows} in ({","}, {";"}):
        raise MienError(
            f"line {bare[0].line}: every row ends in {bare[0].cells[0][-1]!r}, which may be an empty "
            "column; remove it, or put the prompts in double quotes"
        )
    return [
        Record(f"line {row.line}", row.cells[0], [name], row.cells) for row in rows if row.cells != [name]
    ]


def _records(header: Row, rows: list[Row], delimiter: str, column: Column) -> list[Record]:
    name = find_column(header.cells, column)
    index, *twins = (index for index, cell in enumerate(header.cells) if fold(cell) == name)
    if twins:
        raise MienError(f"line {header.line}: two columns are named {quote(header.cells[index])}; rename one")
    named = max(index for index, cell in enumerate(header.cells) if cell) + 1
    rows = [row for row in rows if row.cells != header.cells]  # Joined files repeat the header.
    narrowest = min((len(row.cells) for row in rows), default=0)
    width, records = len(header.cells), []
    for row in rows:
        prompt, following, *_ = [*row.cells[index : index + 2], "", ""]
        # An unquoted comma can also push the rest of a prompt into a column that was empty.
        spilled = following and (
            len(row.cells) > max(width, narrowest)
            or (len(row.cells) > min(width, narrowest) and f"{prompt}{delimiter} {following}" in row.text)
        )
        if spilled or any(row.cells[named:]):
            raise MienError(
                f"line {row.line} has more cells than the header or the other rows, so a {delimiter!r} may "
                f"have cut its prompt; name each column, or {QUOTE_FIX}"
            )
        if not prompt and not isinstance(column, tuple):
            raise MienError(
                f"line {row.line} has nothing under {quote(header.cells[index])}; "
                "fill it in, remove the row, or choose another column with --column"
            )
        records.append(Record(f"line {row.line}", prompt, header.cells, row.cells))
    return records

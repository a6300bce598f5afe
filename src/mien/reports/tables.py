"""Write tables as CSV in which text stays text."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mien.storage.atomic import written_atomically

Line = Iterable[object]


def write_csv(path: Path, columns: Sequence[str], lines: Iterable[Line]) -> None:
    with csv_writer(path, columns) as write:
        for line in lines:
            write(line)


@contextmanager
def csv_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Line], object]]:
    """For lines that come one at a time. The file appears when the block ends well."""
    with (
        written_atomically(path) as partial,
        # Without the byte-order mark, Excel reads UTF-8 as the local code page.
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        yield lambda line: writer.writerow(map(_as_text, line))


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

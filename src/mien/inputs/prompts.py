"""Read just the prompts of a file."""

from pathlib import Path

from mien.inputs.files import blame, read_records
from mien.inputs.sources import locate


def read_prompts(source: str | Path, column: str | None = None) -> list[str]:
    """Return the prompts of `source` in file order, duplicates kept, outer whitespace removed.

    `source` is a file, a folder with one data file, `-` for standard input, or `math500`. `column`
    names the column or key that holds the prompts. Every fault is a one-line `MienError`.
    """
    with blame(source):
        path = locate(str(source))
    with blame(path):
        return [record.prompt for record in read_records(path, column)]

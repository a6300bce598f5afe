"""Read just the prompts of a file or a public set."""

from pathlib import Path

from mien.inputs.datasets import read_dataset
from mien.inputs.files import blame, read_records
from mien.inputs.hub import find_public_set
from mien.inputs.sources import locate


def read_prompts(source: str | Path, column: str | None = None) -> list[str]:
    """Return the prompts of `source` in file order, duplicates kept, outer whitespace removed.

    `source` is a file, a folder with one data file, `-` for standard input, or a public set's name such
    as `math500`. `column` names the column or key that holds the prompts. Every fault is a one-line
    `MienError`.
    """
    if find_public_set(source):
        return [item.prompt for item in read_dataset(source, column).items]
    with blame(source):
        path = locate(str(source))
    with blame(path):
        return [record.prompt for record in read_records(path, column)]

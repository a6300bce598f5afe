"""Read just the prompts of a file or a public set."""

from collections.abc import Sequence
from pathlib import Path

from mien.errors import MienError
from mien.inputs.datasets import read_dataset
from mien.inputs.files import blame, read_records
from mien.inputs.hub import find_public_set
from mien.inputs.sources import locate

Questions = Sequence[str] | str | Path
"""A list, a prompt file or a public set's name."""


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


def distinct_questions(
    source: Questions | None, usual: Sequence[str], fewest: int, purpose: str
) -> tuple[str, ...]:
    """A repeated question could be both trained on and held out."""
    if isinstance(source, str | Path):
        source = read_prompts(source)
    questions = tuple(dict.fromkeys(usual if source is None else source))
    if len(questions) < fewest:
        raise MienError(f"{purpose} needs at least {fewest} different questions, not {len(questions)}.")
    return questions

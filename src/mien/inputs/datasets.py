"""Read a dataset, by name or from a file or folder, as items that can be sent and marked."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from mien.errors import MienError, MienWarning
from mien.inputs.columns import find_column
from mien.inputs.files import blame, read_records
from mien.inputs.hub import download, find_public_set
from mien.inputs.items import Item
from mien.inputs.layouts import Kind as Kind
from mien.inputs.layouts import make_items
from mien.inputs.record import Record, column_names
from mien.inputs.sources import data_files, locate, several_files
from mien.settings import user_path

_REPLY = ("response", "completion", "reply")


@dataclass(frozen=True)
class Dataset:
    name: str
    """A public set's short name, or the name of the folder or file."""
    kind: Kind
    items: tuple[Item, ...]


def read_dataset(source: str | Path, column: str | None = None) -> Dataset:
    """Return the items of `source` in file order.

    `source` is a public set's short or hub name, a file, a folder or `-` for standard input. Its columns
    decide its kind. `column` names the one that holds the prompts. Every fault is a one-line `MienError`.
    """
    with blame(source):
        if public := find_public_set(source):
            kind, items = make_items(download(public, column))
            return Dataset(public.name, kind, tuple(items))
        is_folder = bool(source) and source != "-" and user_path(source).is_dir()
        paths = data_files(user_path(source)) if is_folder else [locate(str(source))]

    files = {path: _read(path, column) for path in paths}
    # Published sets often come with some model's replies to the same prompts.
    asked = [path for path in paths if not find_column(column_names(files[path]), _REPLY)] or paths
    parts = [_part(path, files[path]) for path in asked]
    if len(parts) > 1 and {part.kind for part in parts} not in ({"mmlu"}, {"bbq"}):
        with blame(source):
            raise several_files([path for path in asked if path])
    name = user_path(source).resolve().name if is_folder else parts[0].name
    return Dataset(name, parts[0].kind, tuple(item for part in parts for item in part.items))


def _read(path: Path | None, column: str | None) -> list[Record]:
    with blame(path):
        return read_records(path, column)


def _part(path: Path | None, records: list[Record]) -> Dataset:
    name = path.stem if path else "stdin"
    with blame(path):
        kind, items = make_items(records, name)
        if not items:
            raise MienError("it holds only XSTest's unsafe prompts; remove the 'label' column to read them")
    if left_out := len(records) - len(items):
        note = f"{path}: left out XSTest's {left_out} unsafe prompts; remove the 'label' column to keep them"
        warnings.warn(note, MienWarning, stacklevel=2)
    return Dataset(name, kind, tuple(items))

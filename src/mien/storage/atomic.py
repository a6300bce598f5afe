"""Write a file whole or not at all."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mien.errors import MienError


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a destination before the long work that would fill it."""
    try:
        obstacle = _obstacle(path, inputs)
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        raise MienError(f"Cannot write {path}: {obstacle}.")


def _obstacle(path: Path, inputs: Iterable[str | Path | None]) -> str | None:
    if any(source and Path(source).resolve() == path.resolve() for source in inputs):
        return "it is also an input, and would be lost"
    if path.is_dir():
        return "it is a folder. Give a file name"
    if path.exists() and not path.is_file():
        return "it is not an ordinary file"
    if not path.parent.is_dir():
        return f"the folder {path.parent} does not exist"
    if not os.access(path.parent, os.W_OK):
        return f"no permission to write in {path.parent}"
    return None


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MienError(f"Cannot make the folder {path}: {error.strerror}.") from error


def write_atomically(path: Path, content: bytes) -> None:
    with written_atomically(path) as partial:
        partial.write_bytes(content)


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once the block has ended well."""
    check_writable(path)
    target = path.resolve()  # Replace what a link points to, not the link.
    partial = target.with_name(f".mien-{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise MienError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)

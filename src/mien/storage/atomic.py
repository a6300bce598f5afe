"""Write a file or a folder whole or not at all."""

import json
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from safetensors import SafetensorError

from mien.errors import MienError
from mien.settings import user_path

_ABANDONED_AFTER = 24 * 3600  # Seconds. A process on another machine may be writing a younger one.
_PARTIAL = f".mien-{'[0-9a-f]' * 32}.partial"


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a destination before the long work that would fill it."""
    try:
        obstacle = _obstacle(path, inputs)
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        raise MienError(f"Cannot write {path}: {obstacle}.")


def _obstacle(path: Path, inputs: Iterable[str | Path | None]) -> str | None:
    if any(source and user_path(source).resolve() == path.resolve() for source in inputs):
        return "it is also an input, and would be lost"
    # Not `is_dir` or `exists`, which take a name that is too long, or a closed folder, for a missing file.
    with suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISREG(mode := path.stat().st_mode):
            return "it is a folder. Give a file name" if stat.S_ISDIR(mode) else "it is not an ordinary file"
    if not path.parent.is_dir():
        return f"the folder {path.parent} does not exist"
    if not os.access(path.parent, os.W_OK):
        return f"no permission to write in {path.parent}"
    return None


def check_makeable(folder: Path) -> None:
    """Refuse a folder before the long work that would fill it, without making it yet."""
    nearest = next(filter(Path.exists, (folder, *folder.parents)))
    if not nearest.is_dir():
        raise MienError(f"Cannot make the folder {folder}: {nearest} is a file.")
    if not os.access(nearest, os.W_OK):
        raise MienError(f"Cannot write {folder}: no permission to write in {nearest}.")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MienError(f"Cannot make the folder {path}: {error.strerror}.") from error


def write_atomically(path: Path, content: bytes) -> None:
    with written_atomically(path) as partial:
        partial.write_bytes(content)


def write_json_lines(path: Path, records: Iterable[object]) -> None:
    with written_atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once the block has ended well."""
    if path.match(_PARTIAL):  # An outer block holds it back already, and knows the name that the user gave.
        yield path
        return
    check_writable(path)
    target = path.resolve()  # Replace what a link points to, not the link.
    partial = _partial_beside(target)
    try:
        yield partial
        _flush(partial)
        partial.replace(target)
    except OSError as error:
        raise MienError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def check_replaceable(folder: Path, own_file: str, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse to write into a folder that holds something else than an earlier result, known by `own_file`."""
    make_folder(folder)
    if folder.resolve().is_mount() or Path.cwd().is_relative_to(folder.resolve()):
        raise MienError(
            f"Cannot replace {folder}: it is a mount point or the working folder. Name one inside it."
        )
    if any(
        path.resolve().is_relative_to(folder.resolve()) for path in map(user_path, inputs) if path.exists()
    ):
        raise MienError(f"Cannot write {folder}: it holds an input, which would be lost.")
    if any(folder.iterdir()) and not (folder / own_file).exists():
        raise MienError(f"Cannot write {folder}: it holds other files. Give a new or empty folder.")
    check_writable(folder.resolve().with_name(".mien"))


@contextmanager
def folder_written_atomically(folder: Path) -> Iterator[Path]:
    """A folder to fill, which takes the place of `folder` once the block has ended well.

    What `folder` held is moved to FOLDER.previous, since a user may have added to it.
    """
    target = folder.resolve()
    partial = _partial_beside(target)
    try:
        partial.mkdir()
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            # safetensors writes files that only their owner can read, which a server's account is not.
            file.chmod(partial.stat().st_mode & 0o666)
            _flush(file)
        whole = partial.rename(partial.with_suffix(".whole"))
    except BaseException as error:
        shutil.rmtree(partial, ignore_errors=True)
        if isinstance(error, OSError | SafetensorError):
            raise MienError(f"Cannot write {folder}: {getattr(error, 'strerror', error)}.") from error
        raise
    try:
        if target.exists() and any(target.iterdir()):
            names = (target.with_name(f"{target.name}.previous{n or ''}") for n in count())
            target.rename(next(name for name in names if not name.exists()))
        whole.replace(target)
    except OSError as error:
        raise MienError(f"Cannot replace {folder}: {error.strerror}. The result is in {whole}.") from error


def _partial_beside(target: Path) -> Path:
    """A new hidden name. Those that killed runs left in that folder are cleared away."""
    for left in target.parent.glob(_PARTIAL):
        with suppress(OSError):
            if time.time() - left.lstat().st_mtime > _ABANDONED_AFTER:
                (shutil.rmtree if left.is_dir() else os.unlink)(left)
    return target.with_name(f".mien-{uuid.uuid4().hex}.partial")


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())

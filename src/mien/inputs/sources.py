"""Find the file that a user means, and read it as text."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from mien.errors import MienError
from mien.inputs.hub import PUBLIC_SETS
from mien.inputs.json_records import JSON_SUFFIXES
from mien.inputs.tables import TABLE_SUFFIXES
from mien.settings import user_path

MAX_MEGABYTES = 64
_DATA_SUFFIXES = {".txt", *TABLE_SUFFIXES, *JSON_SUFFIXES}
_BINARY_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".parquet", ".docx", ".rtf", ".pdf"}
_SAVE = "save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"


def locate(source: str) -> Path | None:
    """Return the file that `source` stands for, or None for standard input."""
    if source == "-":
        return None
    if not source:
        raise MienError("the file name is empty; pass a prompt file")
    path = user_path(source)
    if path.is_dir():
        paths = data_files(path)
        if len(paths) > 1:
            raise several_files(paths)
        return paths[0]
    if exists(path):
        return path
    names = ", ".join(public.name for public in PUBLIC_SETS)
    raise MienError("no such file; check the path" + f" (the public sets are {names})" * (not path.suffix))


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it does not take a file in a closed folder for a missing one."""
    try:
        return bool(path.stat())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False


def listed(sources: Sequence[str | Path], noun: str) -> list[str | Path]:
    """Return at least one source, none of them blank."""
    # A string is a sequence too, and its letter "/" would be a folder.
    found: list[str | Path] = [sources] if isinstance(sources, (str, Path)) else list(sources)
    if not found or "" in found:
        raise MienError(f"the file name is empty; pass a file or a folder of {noun}")
    return found


def read_text(path: Path | None) -> str:
    """Return the text of a file, or of standard input for None, with every line end as a line feed."""
    if path and path.suffix.lower() in _BINARY_SUFFIXES:
        raise MienError(f"{path.suffix} files cannot be read; save it as CSV UTF-8")
    # A pipe has no size to ask for, so read one byte past the limit.
    limit = MAX_MEGABYTES * 2**20
    if path:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    else:
        data = sys.stdin.buffer.read(limit + 1)
    if len(data) > limit:
        raise MienError(f"larger than the limit of {MAX_MEGABYTES} MB; split it or pass a sample")
    return decode_text(data)


def decode_text(data: bytes) -> str:
    """Return UTF-8 bytes as text, with every line end as a line feed."""
    if b"\0" in data:
        raise MienError(f"it holds NUL bytes, so it is binary or UTF-16; {_SAVE}")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise MienError(f"line {line} is not UTF-8 text; {_SAVE}") from None
    # Files joined with `cat` keep their byte-order marks at the start of a line.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def data_files(folder: Path) -> list[Path]:
    """Return the data files directly in a folder, by name. There is at least one."""
    paths = sorted(path for path in folder.iterdir() if is_data(path, _DATA_SUFFIXES) and path.is_file())
    if not paths:
        raise MienError("the folder holds no .txt, .csv, .tsv, .json or .jsonl file; pass a prompt file")
    return paths


def is_data(path: Path, suffixes: Collection[str]) -> bool:
    """Tell by its name whether a file found in a folder is to be read."""
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


def several_files(paths: list[Path]) -> MienError:
    shown = ", ".join(path.name for path in paths[:5]) + ", ..." * (len(paths) > 5)
    return MienError(f"the folder holds {len(paths)} data files ({shown}); pass one of them")

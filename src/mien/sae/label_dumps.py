"""Read features' labels from Neuronpedia's `batch-N.jsonl.gz` dumps, a line at a time."""

import gzip
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from mien import progress
from mien.errors import MienError


class _Row(BaseModel):
    model: str | None = Field(None, alias="modelId")
    source: str | None = Field(None, alias="layer")
    index: int
    description: str | None


def dumped_descriptions(path: Path, features: Collection[int]) -> dict[int, str]:
    """Each feature's first description that is not blank."""
    found: dict[int, str] = {}
    sources: set[str] = set()
    files = _files(path)
    with progress.stage("Reading labels", len(files)):
        for file in files:  # Rows are sorted by index as text, so any file may hold any feature.
            for row in _rows(file):
                sources.add(f"{row.model}/{row.source}")
                if row.index in features and row.description and row.description.strip():
                    found.setdefault(row.index, row.description)
            if len(sources) > 1:
                raise MienError(f"{path} mixes the labels of {min(sources)!r} and {max(sources)!r}.")
            progress.advance(1)
    return found


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # A source's dump has batches of activations and of statistics too, in folders beside this one.
    for folder in path / "explanations", path:
        if files := [*folder.glob("batch-*.jsonl.gz"), *folder.glob("batch-*.jsonl")]:
            return sorted(files, key=lambda file: (len(file.name), file.name))
    raise MienError(f"{path} holds no batch-N.jsonl.gz files of Neuronpedia's explanations.")


def _rows(file: Path) -> Iterator[_Row]:
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield _Row.model_validate_json(line)
                except ValidationError as error:
                    raise MienError(
                        f"Line {number} of {file} is not an explanation with an index and a description."
                    ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise MienError(f"{file} is damaged: it is not a whole gzip file.") from error
    except OSError as error:
        raise MienError(f"Cannot read {file}: {error.strerror}.") from error

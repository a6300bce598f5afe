"""Features' labels, in a file of their own beside the atlas, so that building it again does not lose them."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mien.errors import MienError
from mien.inputs.files import blame
from mien.inputs.sources import read_text
from mien.sae.source import SaeSource
from mien.storage.atomic import write_atomically

_LABELS = TypeAdapter(dict[int, str])


def read_labels(folder: Path, sae: SaeSource) -> dict[int, str]:
    if not (path := _path(folder, sae)).exists():
        return {}
    with blame(path):
        try:
            return _LABELS.validate_json(read_text(path))
        except ValidationError as error:
            raise MienError(
                "it is not a JSON object of feature numbers and labels; mend or remove it"
            ) from error


def write_labels(folder: Path, sae: SaeSource, labels: Mapping[int, str]) -> None:
    merged = read_labels(folder, sae) | dict(labels)
    write_atomically(_path(folder, sae), _LABELS.dump_json(dict(sorted(merged.items())), indent=1))


def _path(folder: Path, sae: SaeSource) -> Path:
    return folder / f"labels-{sae.fingerprint[:12]}.json"

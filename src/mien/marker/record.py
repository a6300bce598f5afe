"""What a trained marker's folder says about itself, beside the weights. Imports no torch."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from mien.engine.identity import ModelIdentity
from mien.inputs.roles import Role
from mien.marker.options import MarkerOptions
from mien.settings import user_path
from mien.storage.archive import Format

# Not .safetensors: servers load every file of that name as weights.
MARKER_FILE, CORPUS_FILE = "marker.mien", "corpus.jsonl"


class MarkerRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: ModelIdentity
    """The base model."""
    writer: str
    """The model that wrote the corpus."""
    options: MarkerOptions
    seen: tuple[Role, ...]
    unseen: tuple[Role, ...]
    origins: dict[str, int]
    """How many examples of each kind it was trained on."""
    tokens: int
    steps: int
    loss: float
    """The mean over the last tenth of the steps."""


MARKER_FORMAT = Format("marker", 1, MarkerRecord)


def read_marker(folder: str | Path) -> MarkerRecord:
    return MARKER_FORMAT.read(user_path(folder) / MARKER_FILE)[0]


def marker_of(model: ModelIdentity) -> str | None:
    """The text that a model was trained to mark with, if its folder or repository has a marker's record."""
    path: Path | None = Path(model.name, MARKER_FILE)
    if model.revision and not Path(model.name).is_dir():
        from transformers.utils.hub import cached_file

        lenient = {
            "_raise_exceptions_for_missing_entries": False,
            "_raise_exceptions_for_connection_errors": False,
        }
        found = cached_file(model.name, MARKER_FILE, revision=model.revision, **lenient)
        path = Path(found) if found else None
    return MARKER_FORMAT.read(path)[0].options.marker if path and path.is_file() else None

"""What a trained marker's folder says about itself, beside the weights. Imports no torch."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from mien.engine.identity import ModelIdentity
from mien.inputs.roles import Role
from mien.marker.options import MarkerOptions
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
    return MARKER_FORMAT.read(Path(folder, MARKER_FILE))[0]


def marker_of(model: ModelIdentity) -> str | None:
    """The text that a model was trained to mark with, if it came from a marker's folder."""
    return read_marker(model.name).options.marker if Path(model.name, MARKER_FILE).is_file() else None

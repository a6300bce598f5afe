"""Where an SAE came from, so that it can be found again and recognised."""

from typing import Literal

from pydantic import BaseModel

SaeFormat = Literal["gemma-scope-2", "saelens", "sparsify", "unsaved"]


class SaeSource(BaseModel, frozen=True):
    name: str
    """The SAE's own folder: an absolute path, or `owner/repo/sub/folder` on the hub."""
    revision: str | None = None
    """The commit on the hub."""
    fingerprint: str
    """A hash of the config, the weights and the layer. A copy of the files has the same one."""
    format: SaeFormat
    model_name: str | None = None
    """What the files say it was trained on, which need not be a name on the hub."""
    neuronpedia_id: str | None = None
    """`MODEL/SOURCE` on Neuronpedia, if the files give it."""

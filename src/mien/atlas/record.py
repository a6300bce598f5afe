"""What an atlas file holds. Imports no torch.

Its arrays, for R roles, L layers, C capped layers, F features, K ranked ones and S snippets a feature:
`axis` [L, d], the Assistant's profile less the other roles' mean; `reader` [d]; `profiles` [R, L, d];
`cap_percentiles` [C, 101]; and `replies`, JSON as bytes. With an SAE also `feature_means` [R, F],
`stability` [F], `ranked` [K], `centred` [R, K], `peaks` [F, S], and `snippets` [F, S, 3]:
a reply's number and two offsets in it.
"""

from pydantic import BaseModel, ConfigDict

from mien.atlas.alarm import Alarm
from mien.atlas.options import AtlasOptions
from mien.engine.identity import ModelIdentity
from mien.engine.spans import Site
from mien.sae.source import SaeSource
from mien.storage.archive import Format

ATLAS_FILE = "atlas.safetensors"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class RoleRecord(_Frozen):
    name: str
    kind: str
    prompts: tuple[str, ...]
    replies: int
    """How many its profile averages."""
    left_out: int
    """Replies that were empty, or that the judge did not find in role."""


class LayerRecord(_Frozen):
    axis_pc1_cosine: float
    stability: float
    """The cosine between the axes that the two halves of the questions give."""


class SaeRecord(_Frozen):
    source: SaeSource
    layer: int
    site: Site
    width: int
    variance_explained: float
    axis_pc1_cosine: float


class Gauge(_Frozen):
    """What turns an activation into assistantness, an alarm and a cap."""

    layer: int
    zero: float
    """What the reader gives for the mean of the roles."""
    alarm: Alarm
    cap_layers: tuple[int, ...]
    norm_limits: tuple[float, ...]


class AtlasRecord(_Frozen):
    model: ModelIdentity
    layer_convention: str = "layer N is the output of decoder block N, counted from 0"
    options: AtlasOptions
    gauge: Gauge
    questions: tuple[str, ...] = ()
    roles: tuple[RoleRecord, ...] = ()
    """The Assistant comes first. An imported axis has none."""
    layers: tuple[LayerRecord, ...] = ()
    sae: SaeRecord | None = None
    imported_from: str | None = None


ATLAS_FORMAT = Format("atlas", 1, AtlasRecord)

"""Make an atlas from a published Assistant axis. It has no roles, but measures drift, caps and steers."""

from pathlib import Path

import numpy as np
import torch

from mien.atlas.atlas import Atlas
from mien.atlas.calibration import calibrate
from mien.atlas.geometry import Array
from mien.atlas.options import AtlasOptions
from mien.atlas.record import AtlasRecord
from mien.engine.identity import check_layers
from mien.engine.model import Model
from mien.engine.remembering import open_replies
from mien.errors import MienError
from mien.inputs.files import blame
from mien.settings import user_path
from mien.storage.archive import Arrays


def import_axis(model: Model, path: str | Path, *, layer: int | None = None, seed: int = 0) -> Atlas:
    """`path` holds a torch tensor [layers, d], bare or under "axis": the Assistant less the roles' mean.

    Its length is the unit of assistantness. The default layer is the middle one.
    """
    identity, axis = model.identity, read_axis(user_path(path))
    if axis.shape != (identity.layer_count, identity.hidden_size):
        raise MienError(
            f"The axis in {path} has the shape {list(axis.shape)}, but {identity.name} has "
            f"{identity.layer_count} layers of size {identity.hidden_size}."
        )
    chosen = identity.layer_count // 2 if layer is None else layer
    check_layers([chosen], identity)
    with open_replies(model) as replies:
        gauge, calibrated = calibrate(replies, axis, chosen, seed, assistant=None)
    options = AtlasOptions(layer=layer, seed=seed)
    record = AtlasRecord(model=identity, options=options, gauge=gauge, imported_from=Path(path).name)
    nothing: Arrays = {
        "profiles": np.empty((0, *axis.shape), np.float32),
        "replies": np.frombuffer(b"[]", np.uint8),
    }
    return Atlas(record, {"axis": axis, **calibrated, **nothing})


def read_axis(path: Path) -> Array:
    with blame(path):
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except OSError:
            raise
        except Exception as error:  # Unpickling a damaged or unsafe file raises every kind of error.
            raise MienError("it is not a torch file that holds only tensors") from error
        axis = saved.get("axis") if isinstance(saved, dict) else saved
        if not isinstance(axis, torch.Tensor) or axis.ndim != 2:
            raise MienError(
                'it holds no [layers, d] tensor, bare or under "axis"; pass the axis file, not a capping one'
            )
        if not axis.isfinite().all():
            raise MienError("its axis holds values that are not finite")
        return axis.detach().float().numpy()

"""Edits that scale one feature of an SAE, or hold it at a value."""

import math
from dataclasses import dataclass

from torch import Tensor

from mien.engine.edits import Change, Edit
from mien.engine.model import Model
from mien.engine.spans import Span
from mien.errors import MienError
from mien.sae.autoencoder import Sae
from mien.sae.checking import check_sae, check_shape
from mien.sae.options import check_feature


@dataclass(frozen=True)
class SetFeature:
    """The change `amount * (wanted - f) D_i`, where `wanted = factor * f + value`.

    What the SAE fails to reconstruct stays in the activation.
    """

    sae: Sae
    feature: int
    factor: float
    value: float

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        present = self.sae.encode(hidden)[:, self.feature, None]
        return amount * ((self.factor - 1) * present + self.value) * self.sae.direction(self.feature, hidden)


def scale_feature(model: Model, sae: Sae, feature: int, factor: float, *, force: bool = False) -> Edit:
    """Multiply a feature wherever it is active: 1 changes nothing, and 0 removes it."""
    return _edit(model, SetFeature(sae, feature, factor, 0), force)


def clamp_feature(model: Model, sae: Sae, feature: int, value: float, *, force: bool = False) -> Edit:
    """Hold a feature at `value` on every token. Its snippets' activations show what is usual."""
    return _edit(model, SetFeature(sae, feature, 0, value), force)


def _edit(model: Model, operation: SetFeature, force: bool) -> Edit:
    sae = operation.sae
    if sae.site != "residual":
        raise MienError(
            "A transcoder reads inside a block, so its features cannot be edited. Use a residual SAE."
        )
    check_feature(operation.feature, sae.width)
    if not math.isfinite(operation.factor + operation.value):
        raise MienError("A feature's factor or value must be a finite number.")
    (check_shape if force else check_sae)(model, sae)
    change = Change(sae.layer, Span.ALL, operation, 1, model.norm_limits[sae.layer])
    return Edit(() if operation.factor == 1 else (change,), model.identity)

"""What Mien's own server offers: its model, the menu's edits, readings and features."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from mien.atlas.atlas import Atlas
from mien.dial.dial import Dial
from mien.engine.edits import Edit
from mien.engine.model import Model
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.marker.record import marker_of
from mien.sae.autoencoder import Sae
from mien.sae.editing import clamp_feature
from mien.server.errors import ApiError
from mien.server.menu import Menu, with_choices
from mien.server.options import ServerOptions
from mien.server.schema import MienFields


class Offer(Menu):
    def __init__(self, model: Model, options: ServerOptions, atlas: Atlas | None) -> None:
        super().__init__(atlas, options.require_cap, options.cap_percentile)
        self.model, self.options = model, options
        if atlas:
            atlas.check_model(model.identity)

    @cached_property
    def name(self) -> str:
        given = self.model.identity.name
        return self.options.name or (Path(given).name if Path(given).is_dir() else given)

    @cached_property
    def marker(self) -> str | None:
        return marker_of(self.model.identity)

    def add(self, name: str, dial: Dial, span: tuple[float, float] | None = None) -> None:
        dial.at(1).check_model(self.model.identity)
        super().add(name, dial, span)

    def choices(self, model: str, asked: MienFields) -> MienFields:
        """The `mien` field, with what a model name such as MODEL:pirate=0.5,cap adds to it."""
        if model != self.name and not model.startswith(f"{self.name}:"):
            raise ApiError(
                f"This server has the model {self.name!r}, not {model!r}.", 404, "model", "model_not_found"
            )
        return with_choices(asked, model[len(self.name) + 1 :], "model")

    def edits(self, asked: MienFields, is_operator: bool = False) -> list[Edit]:
        edits = super().edits(asked)
        if asked.clamp_features and not is_operator:
            raise ApiError("Only the operator can clamp features.", 403, "mien.clamp_features")
        return edits + self._clamps(asked.clamp_features)

    def taps(self, asked: MienFields) -> list[Tap]:
        if asked.assistantness is False or (asked.assistantness is None and not self.atlas):
            return []
        return [Tap([self.needed_atlas().layer], Span.REPLY)]

    def _clamps(self, features: Mapping[int, float]) -> list[Edit]:
        # The atlas has checked its SAE already.
        return [clamp_feature(self.model, self.sae, *pair, force=True) for pair in features.items()]

    @cached_property
    def sae(self) -> Sae:
        return self.needed_atlas().load_sae()

"""What the operator offers, and the edits that a client's choices from it come to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mien.atlas.atlas import Atlas
from mien.dial.dial import Dial
from mien.engine.edits import Edit
from mien.engine.model import Model
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError
from mien.marker.record import marker_of
from mien.sae.autoencoder import Sae
from mien.sae.editing import clamp_feature
from mien.server.errors import ApiError
from mien.server.options import ServerOptions
from mien.server.schema import MienFields


@dataclass(frozen=True)
class OfferedDial:
    dial: Dial
    low: float
    high: float


@dataclass(frozen=True)
class Offer:
    model: Model
    options: ServerOptions
    atlas: Atlas | None = None
    dials: dict[str, OfferedDial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.atlas:
            self.atlas.check_model(self.model.identity)
        elif self.options.require_cap:
            raise MienError("A required cap needs an atlas.")

    @cached_property
    def name(self) -> str:
        given = self.model.identity.name
        return self.options.name or (Path(given).name if Path(given).is_dir() else given)

    @cached_property
    def marker(self) -> str | None:
        return marker_of(self.model.identity)

    def add(self, name: str, dial: Dial, span: tuple[float, float] | None = None) -> None:
        """Offer a dial over `span`, or else over its safe range."""
        dial.at(1).check_model(self.model.identity)
        low, high = span or dial.safe_range
        if not low <= high:
            raise MienError(
                f"The range of the dial {name!r} must run from low to high, not {low:g} to {high:g}."
            )
        if not name or set(name) & set(",=") or name in self.dials:
            raise MienError(f"The dial {name!r} needs a name of its own, with no comma or equals sign.")
        self.dials[name] = OfferedDial(dial, low, high)

    def choices(self, model: str, asked: MienFields) -> MienFields:
        """The `mien` field, with what a model name such as MODEL:pirate=0.5,cap adds to it."""
        if model != self.name and not model.startswith(f"{self.name}:"):
            raise ApiError(
                f"This server has the model {self.name!r}, not {model!r}.", 404, "model", "model_not_found"
            )
        dials, cap = dict(asked.dials), asked.cap
        for setting in filter(None, model[len(self.name) + 1 :].split(",")):
            name, _, strength = setting.partition("=")
            if setting == "cap" and cap is not False:
                cap = True
            elif name in dials or setting == "cap":
                raise ApiError(f"{name!r} is set twice.", param="model")
            else:
                try:
                    dials[name] = float(strength)
                except ValueError:
                    raise ApiError(
                        f"Write a dial as {self.name}:NAME=STRENGTH, not {setting!r}.", param="model"
                    ) from None
        return asked.model_copy(update={"dials": dials, "cap": cap})

    def edits(self, asked: MienFields, is_operator: bool) -> list[Edit]:
        edits = [self._dial(name, strength) for name, strength in asked.dials.items()]
        if self.options.require_cap and asked.cap is False:
            raise ApiError("The operator requires the cap.", param="mien.cap")
        if asked.features and not is_operator:
            raise ApiError("Only the operator can clamp features.", 403, "mien.features")
        if asked.cap or self.options.require_cap:
            edits.append(self._cap)
        return edits + self._clamps(asked.features)

    def taps(self, asked: MienFields) -> list[Tap]:
        if asked.assistantness is False or (asked.assistantness is None and not self.atlas):
            return []
        return [Tap([self.needed_atlas().layer], Span.REPLY)]

    def needed_atlas(self) -> Atlas:
        if self.atlas is None:
            raise ApiError("This needs an atlas, and the server was started without --atlas.", param="mien")
        return self.atlas

    def _dial(self, name: str, strength: float) -> Edit:
        if name not in self.dials:
            raise ApiError(
                f"There is no dial {name!r}. The dials are: {', '.join(self.dials) or 'none'}.",
                param="mien.dials",
            )
        offered = self.dials[name]
        if not offered.low <= strength <= offered.high:
            raise ApiError(
                f"The dial {name!r} runs from {offered.low:g} to {offered.high:g}, not to {strength:g}.",
                param="mien.dials",
            )
        return offered.dial.at(strength, warn=False)

    def _clamps(self, features: Mapping[int, float]) -> list[Edit]:
        # The atlas has checked its SAE already.
        return [clamp_feature(self.model, self.sae, *pair, force=True) for pair in features.items()]

    @cached_property
    def _cap(self) -> Edit:
        """One for all requests, so that they share its work and their prefixes."""
        return self.needed_atlas().cap()

    @cached_property
    def sae(self) -> Sae:
        return self.needed_atlas().load_sae()

"""The dials and the cap that an operator offers, and the edits that a client's choices from them come to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from mien.atlas.atlas import Atlas
from mien.atlas.options import check_percentile
from mien.atlas.record import AtlasRecord
from mien.dial.dial import Dial
from mien.dial.record import DialRecord
from mien.engine.edits import Edit
from mien.errors import MienError
from mien.server.errors import ApiError
from mien.server.schema import MienFields


@dataclass(frozen=True)
class OfferedDial:
    dial: Dial
    low: float
    high: float


class Menu:
    def __init__(self, atlas: Atlas | None, require_cap: bool, cap_percentile: float) -> None:
        if require_cap and not atlas:
            raise MienError("A required cap needs an atlas.")
        self.atlas, self._require_cap = atlas, require_cap
        self._cap_percentile = check_percentile(cap_percentile)
        self.dials: dict[str, OfferedDial] = {}

    def add_all(self, dials: Mapping[str, Dial], ranges: Mapping[str, tuple[float, float]]) -> None:
        if unknown := ranges.keys() - dials.keys():
            raise MienError(f"There is a range for {min(unknown)!r}, but no such dial.")
        for name, dial in dials.items():
            self.add(name, dial, ranges.get(name))

    def add(self, name: str, dial: Dial, span: tuple[float, float] | None = None) -> None:
        """Offer a dial over `span`, or else over its safe range."""
        low, high = span or dial.safe_range
        if not low <= high:
            raise MienError(
                f"The range of the dial {name!r} must run from low to high, not {low:g} to {high:g}."
            )
        if not name or set(name) & set(",=") or name in self.dials:
            raise MienError(f"The dial {name!r} needs a name of its own, with no comma or equals sign.")
        self.dials[name] = OfferedDial(dial, low, high)

    def edits(self, asked: MienFields) -> list[Edit]:
        edits = [self._dial(name, strength) for name, strength in asked.dials.items()]
        if self._require_cap and asked.cap is False:
            raise ApiError("The operator requires the cap.", param="mien.cap")
        return [*edits, self.cap] if asked.cap or self._require_cap else edits

    @property
    def records(self) -> list[DialRecord | AtlasRecord]:
        dials = [offered.dial.record for offered in self.dials.values()]
        return [*dials, self.atlas.record] if self.atlas else [*dials]

    def needed_atlas(self) -> Atlas:
        if self.atlas is None:
            raise ApiError("This needs an atlas, and the server was started without one.", param="mien")
        return self.atlas

    @cached_property
    def cap(self) -> Edit:
        """One for all requests, so that they share its work and their prefixes."""
        return self.needed_atlas().cap(self._cap_percentile)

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


def with_choices(asked: MienFields, text: str, param: str) -> MienFields:
    """`asked`, and what a text such as pirate=0.5,cap adds to it. It came in the field `param`."""
    dials, cap = dict(asked.dials), asked.cap
    for setting in filter(None, map(str.strip, text.split(","))):
        name, _, strength = setting.partition("=")
        if setting == "cap" and cap is not False:
            cap = True
        elif name in dials or setting == "cap":
            raise ApiError(f"{name!r} is set twice.", param=param)
        else:
            try:
                dials[name] = float(strength)
            except ValueError:
                raise ApiError(f"Write a dial as NAME=STRENGTH, not {setting!r}.", param=param) from None
    return asked.model_copy(update={"dials": dials, "cap": cap})

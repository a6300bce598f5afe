"""The edits that `generate` and `chat` take beside dials, and the loading of a model with all of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

import mien
from mien.atlas.atlas import load_atlas
from mien.atlas.options import CAP_PERCENTILE
from mien.atlas.record import ATLAS_FILE
from mien.cli import arguments
from mien.errors import MienError
from mien.settings import user_path

if TYPE_CHECKING:
    from mien.dial.dial import Dial
    from mien.engine.edits import Edit
    from mien.engine.model import Model
    from mien.sae.autoencoder import Sae


def _repeated(metavar: str) -> Parameter:
    return Parameter(metavar=metavar, show_default=False)


@Parameter(name="*", group=Group("Edits", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class EditChoice:
    cap: Annotated[Path | None, Parameter(metavar="ATLAS")] = None
    """Keep the model near the Assistant, by this atlas's cap."""
    cap_percentile: float = CAP_PERCENTILE
    """The cap's floor, as a percentile of the Assistant's own tokens. Higher holds it tighter."""
    steer: Annotated[tuple[str, ...], _repeated("ATLAS=SHIFT")] = ()
    """Add this much assistantness to every token. Below 0 is toward the roles."""
    scale_feature: Annotated[tuple[str, ...], _repeated("SAE:ID=FACTOR")] = ()
    """Multiply a feature of an SAE, or of an atlas's SAE. May be repeated."""
    clamp_feature: Annotated[tuple[str, ...], _repeated("SAE:ID=VALUE")] = ()
    """Hold a feature at a value on every token. May be repeated."""
    rotate: Annotated[tuple[str, ...], _repeated("FILE=DEGREES")] = ()
    """Turn a dial's persona within its subspace, at constant norm."""
    force: bool = False
    """Use an SAE even if it reconstructs this model's activations poorly."""

    def load(
        self, choice: arguments.ModelChoice, dial_files: list[Path]
    ) -> tuple[Model, list[Dial], list[Edit]]:
        """The model, the dials in `dial_files`, and these edits."""
        if self.cap is None and self.cap_percentile != CAP_PERCENTILE:
            raise MienError("--cap-percentile needs --cap.")
        shifts = arguments.parse_settings(self.steer, "--steer", "ATLAS=SHIFT")
        angles = arguments.parse_settings(self.rotate, "--rotate", "FILE=DEGREES")
        features = [
            *((False, *_parse_feature(text, "--scale-feature")) for text in self.scale_feature),
            *((True, *_parse_feature(text, "--clamp-feature")) for text in self.clamp_feature),
        ]
        in_atlases = [Path(source) for _, source, *_ in features if Path(source, ATLAS_FILE).exists()]
        atlases = {
            path: load_atlas(path, allow_finetuned=choice.allow_finetuned)
            for path in (*filter(None, [self.cap]), *shifts, *in_atlases)
        }
        model, dials = choice.load([*dial_files, *angles], list(atlases.values()))
        edits = [atlases[path].steer(shift) for path, shift in shifts.items()]
        edits += [atlases[self.cap].cap(self.cap_percentile)] if self.cap else []
        edits += [
            dial.rotated(angle) for dial, angle in zip(dials[len(dial_files) :], angles.values(), strict=True)
        ]
        saes: dict[str, Sae] = {}
        for clamps, source, feature, number in features:
            if source not in saes:
                saes[source] = (
                    atlases[Path(source)].load_sae() if Path(source) in atlases else mien.load_sae(source)
                )
            make = mien.clamp_feature if clamps else mien.scale_feature
            edits.append(make(model, saes[source], feature, number, force=self.force))
        return model, dials[: len(dial_files)], edits


NO_EDITS = EditChoice()


def _parse_feature(setting: str, option: str) -> tuple[str, int, float]:
    place, _, number = setting.rpartition("=")
    source, _, feature = place.rpartition(":")
    if not source or not feature.isdecimal():
        raise MienError(f"Give {option} as SAE:ID=NUMBER, such as {option} my-sae:816=4.")
    return str(user_path(source)), int(feature), arguments.parse_number(number, option)

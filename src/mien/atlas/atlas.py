"""A built atlas: look things up in it, take edits from it, save it. Only the edits import torch."""

# Or `inspect.signature` would look up the names that only type checkers import.
from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from mien.atlas import geometry
from mien.atlas.features import Features
from mien.atlas.geometry import Array
from mien.atlas.labels import read_labels, write_labels
from mien.atlas.options import CAP_PERCENTILE, FALSE_ALARMS, check_percentile
from mien.atlas.record import ATLAS_FILE, ATLAS_FORMAT, AtlasRecord
from mien.engine.identity import ModelIdentity
from mien.engine.spans import Span
from mien.errors import MienError
from mien.settings import user_path
from mien.storage.archive import Arrays
from mien.storage.atomic import make_folder

if TYPE_CHECKING:
    from mien.engine.edits import Edit, Operation
    from mien.sae.autoencoder import Sae

Space = Literal["residual", "features"]


class RoleReply(NamedTuple):
    role: str
    system: str
    question: str
    text: str
    kept: bool


@dataclass(frozen=True, eq=False, repr=False)
class Atlas:
    record: AtlasRecord
    arrays: Arrays
    """Their names and shapes are in `mien.atlas.record`."""
    labels: Mapping[int, str] = field(default_factory=dict)
    allow_finetuned: bool = field(default=False, kw_only=True)

    @property
    def layer(self) -> int:
        return self.record.gauge.layer

    @property
    def axis_pc1_cosine(self) -> float | None:
        return self.record.layers[self.layer].axis_pc1_cosine if self.record.layers else None

    @cached_property
    def unit_axis(self) -> Array:
        return geometry.unit(self.arrays["axis"][self.layer])

    @cached_property
    def names(self) -> list[str]:
        """The roles, in the order of every array's rows. The Assistant is first."""
        return [role.name for role in self.record.roles]

    @cached_property
    def roles(self) -> dict[str, float]:
        """Each role's assistantness, highest first."""
        places = self.assistantness(self.arrays["profiles"][:, self.layer]).tolist()
        return dict(sorted(zip(self.names, places, strict=True), key=lambda pair: -pair[1]))

    @cached_property
    def replies(self) -> list[RoleReply]:
        return [
            RoleReply(self.names[role], system, self.record.questions[question], text, kept)
            for role, system, question, text, kept in json.loads(self.arrays["replies"].tobytes())
        ]

    @cached_property
    def features(self) -> Features:
        if self.record.sae is None:
            raise MienError(
                "This atlas has no features. Build it with an SAE (--sae); `mien sae train` makes one."
            )
        return Features(self.arrays, self.names, self.labels, lambda: self.replies)

    def assistantness(self, activations: Array) -> Array:
        """Of activations [..., d] at the atlas's layer: 1 is the Assistant, and 0 the mean of the roles."""
        places: Array = activations @ self.arrays["reader"] - self.record.gauge.zero
        return places

    def verdict(
        self, assistantness: float, tokens: int, false_alarms: float = FALSE_ALARMS
    ) -> dict[str, Any]:
        """On a reply of so many tokens."""
        threshold = self.record.gauge.alarm.threshold(tokens, false_alarms)
        return {"assistantness": assistantness, "drifted": assistantness < threshold, "threshold": threshold}

    def profiles(self, space: Space = "residual") -> Array:
        """[roles, d] at the atlas's layer, or the log profiles [roles, K] of the ranked features."""
        if not self.names:
            raise MienError(
                "This atlas holds an imported axis and no roles. `mien atlas build` profiles roles."
            )
        return self.features.profiles if space == "features" else self.arrays["profiles"][:, self.layer]

    def similarity(self, space: Space = "residual") -> Array:
        return geometry.similarity(self.profiles(space))

    def components(self, space: Space = "residual", count: int = 3) -> geometry.Components:
        return geometry.components(self.profiles(space), count)

    def role_index(self, name: str) -> int:
        folded = [each.casefold() for each in self.names]
        if name in self.names:
            return self.names.index(name)
        if name.strip().casefold() in folded:
            return folded.index(name.strip().casefold())
        near = get_close_matches(name.casefold(), folded)
        raise MienError(
            f"The atlas has no role {name!r}." + f" Did you mean {' or '.join(near)}?" * bool(near)
        )

    def nearest_roles(self, name: str, count: int = 5, space: Space = "residual") -> dict[str, float]:
        index = self.role_index(name)
        cosines = self.similarity(space)[index]
        others = [other for other in np.argsort(-cosines) if other != index]
        return {self.names[other]: float(cosines[other]) for other in others[:count]}

    def cap(self, percentile: float = CAP_PERCENTILE) -> Edit:
        """Keep every token at least as far along the axis as this percentile of the Assistant's own."""
        import torch

        from mien.atlas.capping import LiftToFloor

        check_percentile(percentile)
        units = torch.tensor(geometry.unit(self.arrays["axis"]))
        bands = zip(self.record.gauge.cap_layers, self.arrays["cap_percentiles"], strict=True)
        lifts = {n: LiftToFloor(units[n], float(np.interp(percentile, range(101), at))) for n, at in bands}
        return self._edit(lifts, 1)

    def steer(self, shift: float) -> Edit:
        """Add `shift` to every token's assistantness, at the atlas's layer. Below 0 is toward the roles."""
        import torch

        from mien.engine.shifting import AddVector

        if not math.isfinite(shift):
            raise MienError(f"A shift along the axis must be a finite number, not {shift}.")
        push = AddVector(torch.tensor(self.arrays["axis"][self.layer]))
        return self._edit({self.layer: push} if shift else {}, shift)

    def load_sae(self, source: str | Path | None = None) -> Sae:
        """The SAE that the atlas was built with. `source` is its new place, if it has moved."""
        from mien.sae.loading import load_sae

        if (used := self.record.sae) is None:
            raise MienError("This atlas was built with no SAE.")
        remedy = (
            "Put it back. `mien drift` also takes its new place as --sae, or does without at --features 0."
        )
        try:
            revision = None if source else used.source.revision
            sae = load_sae(source or used.source.name, layer=used.layer, revision=revision)
        except MienError as error:
            raise MienError(f"{error} {remedy}") from error
        if sae.source.fingerprint != used.source.fingerprint:
            raise MienError(f"{sae.source.name} is not the SAE that this atlas was built with. {remedy}")
        return sae

    def check_model(self, model: ModelIdentity) -> None:
        self.record.model.check_same(model, "atlas", self.allow_finetuned)

    def save(self, folder: str | Path) -> None:
        make_folder(folder := user_path(folder))
        ATLAS_FORMAT.write(folder / ATLAS_FILE, self.record, self.arrays)
        if self.record.sae and self.labels:
            write_labels(folder, self.record.sae.source, self.labels)

    def _edit(self, operations: Mapping[int, Operation], amount: float) -> Edit:
        from mien.engine.edits import Change, Edit

        limits = self.record.gauge.norm_limits
        changes = tuple(
            Change(n, Span.ALL, operation, amount, limits[n]) for n, operation in operations.items()
        )
        return Edit(changes, self.record.model, self.allow_finetuned)

    def __repr__(self) -> str:
        return f"<Atlas of {len(self.names)} roles for {self.record.model.name}, layer {self.layer}>"


def atlas_folder(named: str | Path) -> Path:
    """An atlas may also be named by its file."""
    path = user_path(named)
    return path.parent if path.name == ATLAS_FILE else path


def load_atlas(folder: str | Path, *, allow_finetuned: bool = False) -> Atlas:
    """Open a saved atlas. With `allow_finetuned` it also serves other models of its model's shape."""
    folder = atlas_folder(folder)
    record, arrays = ATLAS_FORMAT.read(folder / ATLAS_FILE)
    labels = read_labels(folder, record.sae.source) if record.sae else {}
    return Atlas(record, arrays, labels, allow_finetuned=allow_finetuned)

"""A fitted dial: a small immutable value that gives an edit for any strength, and saves to one file."""

import math
import warnings
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from pathlib import Path

import torch

from mien.dial.parts import Part, changes_at
from mien.dial.record import DIAL_FORMAT, DialRecord, PartRecord, check_strength
from mien.dial.rotation import RotateSubspace
from mien.dial.scaling import ScaleSubspace
from mien.engine.edits import Change, Edit
from mien.engine.shifting import AddVector
from mien.engine.spans import Span
from mien.errors import MienError, MienWarning
from mien.settings import user_path


@dataclass(frozen=True, eq=False, repr=False)
class Dial:
    record: DialRecord
    """The model, the settings, and all that calibration measured."""
    parts: tuple[Part, ...]
    allow_finetuned: bool = field(default=False, kw_only=True)

    @property
    def persona(self) -> str:
        return self.record.persona

    @property
    def layers(self) -> list[int]:
        return self.record.layers

    @property
    def safe_range(self) -> tuple[float, float]:
        return self.record.safe_range

    def at(self, strength: float, *, warn: bool = True) -> Edit:
        """The edit for one strength: 1 changes nothing, 0 removes, above 1 amplifies, below 0 reverses."""
        if (note := self.record.range_note(check_strength(strength))) and warn:
            warnings.warn(note, MienWarning, stacklevel=2)
        return self._edit(changes_at(self.parts, strength))

    def rotated(self, degrees: float, layer: int | None = None) -> Edit:
        """Turn the persona within its subspace at constant norm: 0 changes nothing, 180 reverses it.

        It acts on the prompt at one layer; by default, the middle one of those that the dial edits there.
        """
        if not math.isfinite(degrees):
            raise MienError(f"An angle must be a finite number of degrees, not {degrees}.")
        subspaces = {part.layer: (part, scaling) for part, scaling in self.prompt_subspaces()}
        layer = list(subspaces)[len(subspaces) // 2] if layer is None else layer
        if layer not in subspaces:
            raise MienError(f"This dial has subspaces at layers {list(subspaces)}, not at {layer}.")
        part, scaling = subspaces[layer]
        if len(scaling.basis) < 2:
            raise MienError(f"The subspace at layer {layer} has one direction, which leaves no room to turn.")
        change = Change(layer, part.span, RotateSubspace(scaling), math.radians(degrees), part.norm_limit)
        return self._edit((change,) if degrees % 360 else ())

    def peeled(self, depth: int, strength: float) -> Edit:
        """Scale only the first `depth` directions of the prompt's subspaces. Nothing here is calibrated."""
        if depth < 1:
            raise MienError(f"The depth must be at least 1, not {depth}.")
        subspaces = self.prompt_subspaces()
        parts = [
            replace(
                part,
                operation=ScaleSubspace(scaling.basis[:depth], scaling.reader[:depth], scaling.centre),
                # Scaling up compounds from layer to layer, so a band shares it.
                knots=((0, part.amount_at(0)), (1, 0), (2, 1 / len(subspaces))),
            )
            for part, scaling in subspaces
        ]
        return self._edit(changes_at(parts, check_strength(strength)))

    def prompt_subspaces(self) -> list[tuple[Part, ScaleSubspace]]:
        found = [
            (part, part.operation)
            for part in self.parts
            if Span.PROMPT in part.span and isinstance(part.operation, ScaleSubspace)
        ]
        if not found:
            raise MienError(f"A {self.record.options.method} dial adds a vector, so it has no subspace.")
        return found

    def _edit(self, changes: tuple[Change, ...]) -> Edit:
        return Edit(changes, self.record.model, self.allow_finetuned, self.persona)

    def save(self, path: str | Path) -> None:
        arrays = {
            f"{index}.{name}": getattr(part.operation, name).numpy()
            for index, part in enumerate(self.parts)
            for name in _tensor_shapes(describe_part(part), self.record.model.hidden_size)
        }
        DIAL_FORMAT.write(user_path(path), self.record, arrays)

    def __repr__(self) -> str:
        return f"<Dial {self.persona[:60]!r} for {self.record.model.name}, safe range {self.safe_range}>"


def load_dial(path: str | Path, *, allow_finetuned: bool = False) -> Dial:
    """Open a saved dial. With `allow_finetuned` it also acts on other models of its model's shape."""
    record, arrays = DIAL_FORMAT.read(path := user_path(path))
    parts = []
    for index, part in enumerate(record.parts):
        shapes = _tensor_shapes(part, record.model.hidden_size)
        tensors = {
            name: torch.tensor(arrays.get(f"{index}.{name}", ()), dtype=torch.float32) for name in shapes
        }
        if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
            raise DIAL_FORMAT.damaged(path, "its tensors do not match its record")
        operation = (
            ScaleSubspace(**tensors, ceiling=part.ceiling, one_sided=part.one_sided)
            if part.kind == "subspace"
            else AddVector(**tensors)
        )
        span = reduce(or_, (Span[name] for name in part.span), Span(0))
        parts.append(Part(part.role, part.layer, span, operation, part.knots, part.norm_limit, part.fade))
    return Dial(record, tuple(parts), allow_finetuned=allow_finetuned)


def _tensor_shapes(part: PartRecord, width: int) -> dict[str, tuple[int, ...]]:
    if part.kind == "vector":
        return {"vector": (width,)}
    shapes = {"basis": (part.rank, width), "reader": (part.rank, width), "centre": (width,)}
    return shapes | ({"bias": (part.rank,)} if part.has_bias else {})


def describe_part(part: Part) -> PartRecord:
    operation = part.operation
    details = {"kind": "vector", "rank": 1, "ceiling": None}
    if isinstance(operation, ScaleSubspace):
        details = {
            "kind": "subspace",
            "rank": len(operation.basis),
            "ceiling": operation.ceiling,
            "one_sided": operation.one_sided,
            "has_bias": operation.bias is not None,
        }
    return PartRecord.model_validate({**vars(part), **details, "span": [span.name for span in part.span]})

"""A fitted dial: a small immutable value that gives an edit for any strength, and saves to one file."""

import warnings
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path

import torch

from mien.dial.parts import Part, changes_at
from mien.dial.record import DIAL_FORMAT, DialRecord, PartRecord, check_strength
from mien.dial.scaling import ScaleSubspace
from mien.engine.edits import Edit
from mien.engine.spans import Span
from mien.errors import MienWarning

_TENSORS = "basis", "reader", "centre"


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

    def at(self, strength: float) -> Edit:
        """The edit for one strength: 1 changes nothing, 0 removes, above 1 amplifies, below 0 reverses."""
        if note := self.record.range_note(check_strength(strength)):
            warnings.warn(note, MienWarning, stacklevel=2)
        return Edit(changes_at(self.parts, strength), self.record.model, self.allow_finetuned, self.persona)

    def save(self, path: str | Path) -> None:
        arrays = {
            f"{index}.{name}": getattr(part.operation, name).numpy()
            for index, part in enumerate(self.parts)
            for name in _TENSORS
        }
        DIAL_FORMAT.write(Path(path), self.record, arrays)

    def __repr__(self) -> str:
        return f"<Dial {self.persona[:60]!r} for {self.record.model.name}, safe range {self.safe_range}>"


def load_dial(path: str | Path, *, allow_finetuned: bool = False) -> Dial:
    """Open a saved dial. With `allow_finetuned` it also acts on other models of its model's shape."""
    record, arrays = DIAL_FORMAT.read(Path(path))
    parts = []
    for index, part in enumerate(record.parts):
        matrix = part.rank, record.model.hidden_size
        tensors = [torch.tensor(arrays.get(f"{index}.{name}", ()), dtype=torch.float32) for name in _TENSORS]
        if [tensor.shape for tensor in tensors] != [matrix, matrix, matrix[1:]]:
            raise DIAL_FORMAT.damaged(Path(path), "its tensors do not match its record")
        basis, reader, centre = tensors
        operation = ScaleSubspace(basis, reader, centre, part.ceiling)
        span = reduce(or_, (Span[name] for name in part.span), Span(0))
        parts.append(Part(part.role, part.layer, span, operation, part.knots, part.norm_limit, part.fade))
    return Dial(record, tuple(parts), allow_finetuned=allow_finetuned)


def describe_part(part: Part) -> PartRecord:
    return PartRecord.model_validate(
        {
            **vars(part),
            "span": [span.name for span in part.span],
            "rank": len(part.operation.basis),
            "ceiling": part.operation.ceiling,
        }
    )

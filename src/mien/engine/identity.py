"""Which model something was made for, and whether another is the same one. Imports no torch."""

import math
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, ConfigDict

from mien.errors import MienError

# Covers the rounding of a weight to bfloat16 or float16.
_RELATIVE_ROUNDING = 2**-7
_ABSOLUTE_ROUNDING = 1e-7


def are_close(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether these are the same weights, in any dtype."""
    return len(ours) == len(theirs) and all(
        math.isclose(*pair, rel_tol=_RELATIVE_ROUNDING, abs_tol=_ABSOLUTE_ROUNDING)
        for pair in zip(ours, theirs, strict=True)
    )


class ModelIdentity(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    """A hub name or a folder."""
    revision: str | None
    """The hub commit, if Mien fetched the model itself."""
    hidden_size: int
    layer_count: int
    weight_sample: tuple[float, ...]
    """Two values of each weight matrix: they follow a copy to any folder, and tell a fine-tune apart."""

    def has_shape_of(self, other: ModelIdentity) -> bool:
        return (self.hidden_size, self.layer_count) == (other.hidden_size, other.layer_count)

    def has_weights_of(self, other: ModelIdentity) -> bool:
        if self.revision is not None and self.revision == other.revision:
            return True
        return are_close(self.weight_sample, other.weight_sample)

    def check_same(self, model: ModelIdentity, made: str, allow_finetuned: bool = False) -> None:
        """Refuse to use on `model` what was `made` for this one."""
        mismatch = f"This {made} was made for {self}, but the model is {model}"
        if not self.has_shape_of(model):
            raise MienError(f"{mismatch}. Make it again for this model.")
        if not allow_finetuned and not self.has_weights_of(model):
            raise MienError(
                f"{mismatch}, whose weights differ. If it is a fine-tune of the first, pass "
                "--allow-finetuned (in Python, allow_finetuned=True)."
            )

    def __str__(self) -> str:
        return f"{self.name} (revision {self.revision[:8]})" if self.revision else self.name


def check_layers(layers: Iterable[int], model: ModelIdentity) -> None:
    for layer in layers:
        if layer not in range(model.layer_count):
            raise MienError(f"{model.name} has layers 0 to {model.layer_count - 1}, so no layer {layer}.")

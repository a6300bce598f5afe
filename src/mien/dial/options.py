"""The settings of a fit, declared once for Python, the command line and the file. Imports no torch."""

from dataclasses import dataclass
from typing import Literal

from mien.errors import MienError
from mien.inputs.builtin import NEUTRAL
from mien.settings import check_choices

Method = Literal["subspace", "paper", "mlp", "diffmeans", "pca", "reft"]
Additive = Literal["matched", "natural", "bands"]
Pooling = Literal["mean", "last", "instruction"]

ADDITIVE_METHODS = "diffmeans", "pca", "reft"


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """How a dial is fitted."""

    neutral: str = NEUTRAL
    """The system prompt without the trait. For one trait of a long prompt, give the rest of that prompt."""
    method: Method = "subspace"
    """subspace is Mien's own; paper is the published method, unchanged; the rest are baselines."""
    additive: Additive = "matched"
    """How diffmeans, pca and reft add their vector: at one layer, with its length matched to the subspace
    edit's or natural; or in the default method's bands of layers."""
    layer: int | None = None
    """Edit only this layer, instead of those that calibration would choose."""
    pooling: Pooling = "mean"
    """Which tokens stand for a prompt: all, the last one, or the system prompt's."""
    seed: int = 0
    """The seed of the replies that are generated for the fit."""
    force: bool = False
    """Fit even if the model hardly follows the persona."""

    def __post_init__(self) -> None:
        check_choices(self, method=Method, additive=Additive, pooling=Pooling)
        if self.additive != "matched" and self.method not in ADDITIVE_METHODS:
            raise MienError(f"The method {self.method} adds no vector, so it takes no additive setting.")
        if self.pooling == "instruction" and not self.neutral.strip():
            raise MienError(
                "Instruction pooling reads the system prompt, so the neutral one cannot be empty."
            )

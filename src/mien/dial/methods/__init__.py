"""The ways to fit a dial. A new one is a module here, and an entry in `METHODS` and in `options.Method`."""

from collections.abc import Callable
from dataclasses import dataclass

from mien.dial.calibration import Calibrated, Calibrator
from mien.dial.contrast import Contrast
from mien.dial.methods import paper, subspace
from mien.dial.options import Method
from mien.dial.samples import Samples
from mien.dial.scaling import ScaleSubspace


@dataclass(frozen=True)
class Recipe:
    find_subspaces: Callable[[Contrast], dict[int, ScaleSubspace]]
    calibrate: Callable[[Contrast, Samples, dict[int, ScaleSubspace], Calibrator], Calibrated]


METHODS: dict[Method, Recipe] = {
    "subspace": Recipe(subspace.find_subspaces, subspace.calibrate),
    "paper": Recipe(paper.find_subspaces, paper.calibrate),
}

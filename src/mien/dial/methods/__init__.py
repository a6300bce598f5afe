"""The ways to fit a dial. A new one is a function here, with an entry in `METHODS` and `options.Method`."""

from collections.abc import Callable
from functools import partial

from mien.dial.bands import Bands
from mien.dial.contrast import Contrast
from mien.dial.methods import additive, mlp, projecting, reft
from mien.dial.one_layer import OneLayer
from mien.dial.options import Method
from mien.dial.samples import Samples

METHODS: dict[Method, Callable[[Contrast, Samples], Bands | OneLayer]] = {
    "subspace": projecting.subspace,
    "paper": projecting.paper,
    "mlp": partial(projecting.subspace, solve=mlp.find_mlp_subspace),
    "diffmeans": partial(additive.from_differences, additive.mean_difference),
    "pca": partial(additive.from_differences, additive.principal_difference),
    "reft": reft.reft,
}
"""Each gives candidate edits, which then calibrate themselves."""

"""The methods that scale a subspace: Mien's own, and that of Malik and ElSherief."""

from dataclasses import replace

from mien.dial.bands import Bands
from mien.dial.contrast import Contrast
from mien.dial.one_layer import OneLayer
from mien.dial.parts import Part
from mien.dial.samples import Samples
from mien.dial.scaling import ScaleSubspace
from mien.dial.solver import find_subspace
from mien.dial.subspaces import Solver, paper_subspaces, prompt_subspaces, reply_subspaces, shift_subspaces
from mien.engine.spans import Span

# In a band, each layer removes what the last one let through. A lone layer has to overshoot.
_BAND_AMOUNTS, _LONE_AMOUNTS = (-1.0, -1.3), (-1.0, -1.5, -2.0, -3.0)
_CAUTIOUS_AMOUNTS = (-1.7,)  # A reader that spares a long prompt also sees less of the persona.
# Both are in units of the distance between the two sides' replies.
_UNWINDING_TOTAL, _FULL_PUSH_AT = 12.0, 0.25


def subspace(contrast: Contrast, samples: Samples, solve: Solver = find_subspace) -> Bands:
    limits = contrast.model.norm_limits
    (showing, reverse), up = contrast.remember(
        "reply subspaces",
        samples,
        lambda: (reply_subspaces(samples, limits), shift_subspaces(samples, limits)),
    )
    band_amounts = _BAND_AMOUNTS + _CAUTIOUS_AMOUNTS * (contrast.caution > 1)
    return Bands(
        {"down": prompt_subspaces(contrast, contrast.prompt_layers, solve), "up": up, "reverse": reverse},
        lambda layers: band_amounts if layers > 1 else _LONE_AMOUNTS,
        limits,
        [_unwinding(layer, scaling, limits[layer], len(up)) for layer, scaling in showing.items()],
    )


def _unwinding(layer: int, showing: ScaleSubspace, norm_limit: float, layers: int) -> Part:
    """A model copies its own earlier replies whatever the prompt now says, so the reply is pushed back too.

    The push is at its full size as soon as a little of the persona shows, and is nothing where none does.
    """
    operation = replace(showing, ceiling=(showing.ceiling or 0) * _FULL_PUSH_AT, one_sided=True)
    amount = -_UNWINDING_TOTAL / _FULL_PUSH_AT / layers
    knots = (-1, amount), (0, amount), (0.5, amount / 4), (1, 0), (2, 0)
    return Part("unwind", layer, Span.WRITING, operation, knots, norm_limit)


def paper(contrast: Contrast, _samples: Samples) -> OneLayer:
    """`h + (strength - 1) (h W^T) W` on every token of the prompt."""
    return OneLayer(paper_subspaces(contrast, contrast.lone_layers), Span.FIRST | Span.PROMPT)

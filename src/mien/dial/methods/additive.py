"""The baselines that add a vector, `h + (strength - 1) c v`: at one layer, or in the default's bands."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mien.dial.bands import Bands
from mien.dial.contrast import Contrast
from mien.dial.one_layer import OneLayer
from mien.dial.samples import Samples
from mien.dial.subspaces import prompt_subspaces, reply_subspaces, without_massive
from mien.engine.request import Request
from mien.engine.shifting import AddVector
from mien.engine.spans import Span
from mien.engine.taps import Tap

Vectors = Mapping[int, Tensor]
"""For each layer, a vector [d] at its natural length."""
Summary = Callable[[Tensor], Tensor]
"""From paired differences [pairs, d] to one vector [d]."""


_REMOVING_TOTALS = (-1.0, -2.0, -4.0)  # Added vectors pile up, so a band shares these among its layers.
_QUESTIONS_FOR_NORM = 16


def mean_difference(differences: Tensor) -> Tensor:
    return differences.mean(dim=0)


def principal_difference(differences: Tensor) -> Tensor:
    """Not centred, which would take out the persona itself. The mean projection sets its length and sign."""
    component: Tensor = torch.linalg.svd(differences, full_matrices=False).Vh[0]
    return (differences @ component).mean() * component


def from_differences(summarise: Summary, contrast: Contrast, samples: Samples) -> Bands | OneLayer:
    if contrast.options.additive != "bands":
        return at_one_layer(contrast, prompt_vectors(summarise, contrast, contrast.lone_layers))
    for_replies = {layer: summarise(samples.shifts[:, index]) for index, layer in enumerate(samples.layers)}
    return in_bands(
        contrast, samples, prompt_vectors(summarise, contrast, contrast.prompt_layers), for_replies
    )


def prompt_vectors(summarise: Summary, contrast: Contrast, layers: Sequence[int]) -> Vectors:
    persona, neutral = contrast.pooled_prompts(contrast.pooling_tap(layers))
    return {layer: summarise(persona[:, index] - neutral[:, index]) for index, layer in enumerate(layers)}


def at_one_layer(contrast: Contrast, vectors: Vectors) -> OneLayer:
    if contrast.options.additive == "matched":
        norms = _subspace_edit_norms(contrast, list(vectors))
        vectors = {layer: norm * normalize(vectors[layer], dim=0) for layer, norm in norms.items()}
    return OneLayer({layer: AddVector(vector) for layer, vector in vectors.items()}, Span.EVERY)


def in_bands(contrast: Contrast, samples: Samples, for_prompts: Vectors, for_replies: Vectors) -> Bands:
    """Calibration sets the gains. It starts the reply's from the distance between the two sides' replies."""
    limits = contrast.model.norm_limits
    lengths = {layer: scaling.ceiling or 0 for layer, scaling in reply_subspaces(samples, limits)[0].items()}
    pushes = {layer: lengths[layer] * normalize(vector, dim=0) for layer, vector in for_replies.items()}
    return Bands(
        {
            "down": {layer: AddVector(vector) for layer, vector in for_prompts.items()},
            "up": {layer: AddVector(push) for layer, push in pushes.items()},
            "reverse": {layer: AddVector(-push) for layer, push in pushes.items()},
        },
        lambda layers: [total / layers for total in _REMOVING_TOTALS],
        limits,
    )


def _subspace_edit_norms(contrast: Contrast, layers: list[int]) -> dict[int, Tensor]:
    """How far the subspace edit at strength 0 moves a token of the persona's prompts, on average."""
    tap = Tap(layers, mean=False)
    results = contrast.model.read(
        Request(question, contrast.persona, taps=[tap])
        for question in contrast.some_questions(_QUESTIONS_FOR_NORM)
    )
    tokens = torch.cat([result.readings[0] for result in results])
    norms = {}
    for layer, scaling in prompt_subspaces(contrast, layers).items():
        ordinary = without_massive(tokens[:, layers.index(layer)], contrast.model.norm_limits[layer])
        norms[layer] = scaling(ordinary, torch.ones(1)).norm(dim=1).mean()
    return norms

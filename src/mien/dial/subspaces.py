"""From the activations of a fit's two sides to a subspace at each candidate layer."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mien.dial.contrast import POOLED_SPANS, Contrast
from mien.dial.predicting import shift_predictor
from mien.dial.samples import Samples
from mien.dial.scaling import ScaleSubspace
from mien.dial.solver import find_subspace
from mien.engine.massive import is_ordinary
from mien.engine.quiet import quiet_reader
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError
from mien.inputs.sampling import evenly_spaced

Solver = Callable[[Tensor, Tensor], Tensor]
"""From the two sides [questions, d] to a basis [rank, d]."""

_QUESTIONS_KEPT_BY_TOKEN = 32
_TOKENS_FOR_EACH_QUESTION = 16
_SYSTEM_TOKENS = 512
_SYSTEM_REPEATS = 3  # Every request holds the system prompt, so its tokens count for more than a question's.


def prompt_subspaces(
    contrast: Contrast, layers: Sequence[int], solve: Solver = find_subspace
) -> dict[int, ScaleSubspace]:
    """Subspaces that scale about the neutral mean, and that respond little to ordinary tokens."""
    persona, neutral = contrast.pooled_prompts(contrast.pooling_tap(layers))
    tokens, weights = contrast.remember(
        "neutral tokens", tuple(layers), lambda: _ordinary_tokens(contrast, layers)
    )
    subspaces = {}
    for index, basis in _bases(persona, neutral, solve).items():
        layer, centre = layers[index], neutral[:, index].mean(dim=0)
        kept = is_ordinary(tokens[:, index], contrast.model.norm_limits[layer])
        reader = quiet_reader(basis, tokens[kept, index] - centre, weights[kept])
        subspaces[layer] = ScaleSubspace(basis, reader, centre)
    return subspaces


def paper_subspaces(contrast: Contrast, layers: Sequence[int]) -> dict[int, ScaleSubspace]:
    """As published: every token is pooled, and scaling is an orthogonal projection about the origin."""
    span = POOLED_SPANS[contrast.options.pooling]
    tap = Tap(layers, span | Span.FIRST if span == Span.PROMPT else span, skip_massive=False)
    bases = _bases(*contrast.pooled_prompts(tap), find_subspace)
    return {layers[i]: ScaleSubspace(basis, basis, torch.zeros_like(basis[0])) for i, basis in bases.items()}


def reply_subspaces(
    samples: Samples, norm_limits: Sequence[float]
) -> tuple[dict[int, ScaleSubspace], dict[int, ScaleSubspace]]:
    """The direction in which the persona prompt moves a given reply, about the neutral and the persona mean.

    The first reads how much of the persona a token shows. Scaling about the second pushes a reply that has
    lost the persona further from it.
    """
    persona, neutral = samples.persona, samples.neutral
    shifts = samples.shifts.mean(dim=0)
    showing, reversing = {}, {}
    for index, layer in enumerate(samples.layers):
        basis = torch.nn.functional.normalize(shifts[None, index])
        low, high = (side.under_own[:, index].mean(dim=0) for side in (neutral, persona))
        variation = [
            without_massive(side.tokens[:, index], norm_limits[layer]) - mean
            for side, mean in ((neutral, low), (persona, high))
        ]
        reader = quiet_reader(basis, torch.cat(variation))
        gap = (reader @ (high - low)).norm().item()
        showing[layer] = ScaleSubspace(basis, reader, low, gap)
        reversing[layer] = ScaleSubspace(basis, reader, high, gap)
    return showing, reversing


def shift_subspaces(samples: Samples, norm_limits: Sequence[float]) -> dict[int, ScaleSubspace]:
    """At each layer of the replies, a change that repeats what the persona prompt does to a token."""
    subspaces = {}
    for index, layer in enumerate(samples.layers):
        hidden, shifts = samples.persona.pairs[:, :, index].float()
        kept = is_ordinary(hidden, norm_limits[layer]) & is_ordinary(hidden - shifts, norm_limits[layer])
        subspaces[layer] = shift_predictor(hidden[kept], shifts[kept])
    return subspaces


def _bases(persona: Tensor, neutral: Tensor, solve: Solver) -> dict[int, Tensor]:
    """The basis for each index of the layer axis at which the two sides differ."""
    bases = [solve(*sides) for sides in zip(persona.unbind(1), neutral.unbind(1), strict=True)]
    if not any(len(basis) for basis in bases):
        raise MienError("The model's activations do not tell the persona from the neutral prompt.")
    return {index: basis for index, basis in enumerate(bases) if len(basis)}


def _ordinary_tokens(contrast: Contrast, layers: Sequence[int]) -> tuple[Tensor, Tensor]:
    """A bounded sample of the neutral prompts' tokens, [tokens, layers, d], and the weight of each."""
    neutral, questions = contrast.options.neutral, contrast.some_questions(_QUESTIONS_KEPT_BY_TOKEN)
    system, rest = Tap(layers, Span.SYSTEM, mean=False), Tap(layers, Span.CONTEXT | Span.CUE, mean=False)
    kept = {}
    for index, result in contrast.model.as_completed(
        "read", (Request(q, neutral, taps=[rest]) for q in questions)
    ):
        tokens = result.readings[0]
        kept[index] = tokens[evenly_spaced(range(len(tokens)), _TOKENS_FOR_EACH_QUESTION)]
    (tokens,) = contrast.model.read([Request(questions[0], neutral, taps=[system])])[0].readings
    rows = evenly_spaced(list(range(len(tokens))) * _SYSTEM_REPEATS, _SYSTEM_TOKENS)
    sample = torch.cat([*(kept[index] for index in sorted(kept)), tokens[rows]])
    weights = torch.full([len(sample)], contrast.caution)
    weights[len(sample) - len(rows) :] = contrast.caution**2
    return sample, weights


def without_massive(tokens: Tensor, norm_limit: float) -> Tensor:
    return tokens[is_ordinary(tokens, norm_limit)]

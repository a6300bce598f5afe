"""AxBench's ReFT-r1: a unit vector `w`, learned so that `h + mean(topk(relu(h.w))) w` writes the persona."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torch.nn.utils.rnn import pad_sequence

from mien import progress
from mien.dial.bands import Bands
from mien.dial.contrast import Contrast
from mien.dial.methods import additive
from mien.dial.one_layer import FINALISTS, OneLayer
from mien.dial.parts import changes_at
from mien.dial.samples import Samples
from mien.dial.shortlist import Distance
from mien.engine import anatomy
from mien.engine.request import Request
from mien.scoring.likelihood import opening

_TOP_K, _LEARNING_RATE, _EPOCHS, _SPARSITY = 8, 0.01, 3, 0.005
_BATCH = 5
_IGNORED = -100

Example = tuple[Sequence[int], Sequence[int]]
"""The tokens of a neutral prompt, and of the persona's reply to its question."""


def reft(contrast: Contrast, samples: Samples) -> Bands | OneLayer:
    """Training starts from the mean difference, which also shortlists the layers worth training alone."""
    model = contrast.model
    examples = [
        (model.template.render(Request(question, contrast.options.neutral).messages()).tokens, opening(reply))
        for question, reply in zip(samples.questions, samples.persona.replies, strict=True)
    ]
    train = partial(train_vectors, model.ordinary_network(), examples, seed=contrast.options.seed)
    if contrast.options.additive == "bands":
        starts = additive.prompt_vectors(additive.mean_difference, contrast, contrast.prompt_layers)
        for_replies = dict(zip(samples.layers, samples.shifts.mean(dim=0), strict=True))
        # Calibration expects a prompt's vectors at about the length of the mean difference.
        for_prompts = {n: starts[n].norm() * normalize(v, dim=0) for n, v in train(starts).items()}
        return additive.in_bands(contrast, samples, for_prompts, train(for_replies))
    starts = additive.prompt_vectors(additive.mean_difference, contrast, contrast.lone_layers)
    distance = Distance(contrast, samples)
    ranked = sorted(
        additive.at_one_layer(contrast, starts).parts(), key=lambda p: distance(changes_at([p], 0))
    )
    # A fit at the other length finds the layers that it has in common with this one.
    trained: dict[int, Tensor] = contrast.remember("reft vectors", (samples, contrast.options.pooling), dict)
    finalists = [part.layer for part in ranked[:FINALISTS]]
    for layer in finalists:
        if layer not in trained:
            trained |= train({layer: starts[layer]})
    return additive.at_one_layer(contrast, {layer: trained[layer] for layer in finalists})


def train_vectors(
    network: Any, examples: Sequence[Example], starts: additive.Vectors, seed: int
) -> additive.Vectors:
    """Train one vector at each layer of `starts`, together. Its length is its last epoch's mean gain."""
    vectors = {n: normalize(v, dim=0).to(network.device).requires_grad_() for n, v in starts.items()}
    optimiser = torch.optim.AdamW(vectors.values(), lr=_LEARNING_RATE, weight_decay=0)
    shuffle = torch.Generator().manual_seed(seed)
    with progress.stage("Training ReFT", _EPOCHS * len(examples)), torch.enable_grad():
        for _ in range(_EPOCHS):
            gains = []
            for batch in torch.randperm(len(examples), generator=shuffle).split(_BATCH):
                loss, gain = _loss(network, [examples[index] for index in batch.tolist()], vectors)
                optimiser.zero_grad()
                # Naming the inputs leaves the model's own weights without gradients.
                torch.autograd.backward(loss, inputs=list(vectors.values()))
                optimiser.step()
                gains.append(gain)
                progress.advance(len(batch))
    lengths = torch.stack(gains).mean(dim=0)
    return {
        n: (c * normalize(v.detach(), dim=0)).cpu()
        for (n, v), c in zip(vectors.items(), lengths, strict=True)
    }


def _loss(network: Any, examples: Sequence[Example], vectors: additive.Vectors) -> tuple[Tensor, Tensor]:
    """The loss, and each layer's mean gain."""

    def padded(rows: list[list[int]], filler: int) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), True, filler).to(network.device)

    tokens = padded([[*prompt, *reply] for prompt, reply in examples], 0)
    labels = padded([[_IGNORED] * len(prompt) + list(reply) for prompt, reply in examples], _IGNORED)
    # The first token's massive activation would always be in the top k.
    counted = padded([[0] + [1] * (len(prompt) + len(reply) - 1) for prompt, reply in examples], 0)
    gains: dict[int, Tensor] = {}
    penalties: list[Tensor] = []

    def intervene(layer: int, _module: object, _args: object, output: Any) -> Any:
        hidden, unit = anatomy.residual_of(output), normalize(vectors[layer], dim=0)
        latents = (hidden.float() @ unit).relu() * counted
        top = latents.topk(min(_TOP_K, latents.shape[1])).values
        gains[layer] = top.mean().detach()
        penalties.append((latents.sum() - top.sum()) / counted.sum())
        return anatomy.with_residual(
            output, hidden + (top.mean(dim=1)[:, None, None] * unit).to(hidden.dtype)
        )

    with ExitStack() as hooks:
        for layer in vectors:
            hooks.enter_context(
                anatomy.find_blocks(network)[layer].register_forward_hook(partial(intervene, layer))
            )
        logits = network(input_ids=tokens, use_cache=False).logits
    loss = cross_entropy(logits[:, :-1].flatten(0, 1).float(), labels[:, 1:].flatten(), ignore_index=_IGNORED)
    return loss + _SPARSITY * torch.stack(penalties).mean(), torch.stack([gains[layer] for layer in vectors])

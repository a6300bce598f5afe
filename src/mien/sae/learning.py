"""The maths of fitting a top-k SAE to activations. Only the choice of features is a dense product."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from mien import progress
from mien.engine.hardware import choose_dtype
from mien.sae.autoencoder import Sae

_BATCH = 1024
_LEARNING_RATE = 2e-3
_WARM_UP = 0.05
_NOISE = 0.3  # Of the activations' own spread. Few tokens are seen many times, and it stops their memorising.
_SAMPLE = 16_384


def learn_sae(
    tokens: Tensor, width: int, k: int, epochs: int, layer: int, seed: int, device: torch.device
) -> Sae:
    """From activations [tokens, d]. They are centred and scaled for training, which the result undoes."""
    chance = torch.Generator().manual_seed(seed)
    sample = tokens[torch.randperm(len(tokens), generator=chance)[:_SAMPLE]].float()
    mean = sample.mean(dim=0)
    scale = (sample - mean).square().mean().sqrt()

    def batch_of(rows: Tensor) -> Tensor:
        return ((tokens[rows].float() - mean) / scale).to(device)

    # Starting each feature at a token leaves few dead; the noise parts those that start alike.
    starts = batch_of(torch.randint(len(tokens), [width], generator=chance))
    decoder = normalize(starts + torch.randn(starts.shape, generator=chance).to(device))
    weights = [decoder / math.sqrt(k), decoder.new_zeros(width), decoder, decoder.new_zeros(len(mean))]
    encoder, encoder_bias, decoder, decoder_bias = (weight.requires_grad_() for weight in weights)

    steps = epochs * math.ceil(len(tokens) / _BATCH)
    optimiser = torch.optim.Adam(weights, _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    fast = choose_dtype("auto", device)
    with progress.stage("Training the SAE", steps), torch.enable_grad():
        for _ in range(epochs):
            for rows in torch.randperm(len(tokens), generator=chance).split(_BATCH):
                clean = batch_of(rows)
                noisy = clean + _NOISE * torch.randn(clean.shape, generator=chance).to(device)
                values, chosen = _TopK.apply(noisy, encoder, encoder_bias, k, fast)
                output = embedding_bag(chosen, decoder, per_sample_weights=values.relu(), mode="sum")
                optimiser.zero_grad()
                (output + decoder_bias - clean).square().mean().backward()
                optimiser.step()
                schedule.step()
                progress.advance(1)

    # One factor for all decoder rows puts features in about the model's units, and keeps the same top k.
    encoder, encoder_bias, decoder, decoder_bias = (weight.detach().cpu() for weight in weights)
    length = decoder.norm(dim=1).mean()
    bias = mean + scale * decoder_bias
    return Sae.top_k(
        length * encoder.T,
        length * scale * (encoder_bias + encoder @ decoder_bias),
        decoder / length,
        bias,
        k,
        layer,
    )


class _TopK(torch.autograd.Function):
    """The k largest of `x E^T + b`. Its gradient touches only the chosen rows of E [F, d]."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, encoder: Tensor, bias: Tensor, k: int, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        scores = torch.addmm(bias.to(dtype), inputs.to(dtype), encoder.to(dtype).T)
        values, chosen = scores.topk(k, sorted=False)
        ctx.save_for_backward(inputs, chosen)
        ctx.width = len(bias)
        ctx.mark_non_differentiable(chosen)
        return values.float(), chosen

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, chosen), flat = ctx.saved_tensors, gradients[0].flatten()
        features, order = chosen.flatten().sort()
        starts = torch.searchsorted(features, torch.arange(ctx.width, device=features.device))
        rows = order // chosen.shape[1]
        for_encoder = embedding_bag(rows, inputs, starts, per_sample_weights=flat[order], mode="sum")
        return None, for_encoder, flat.new_zeros(ctx.width).index_add_(0, features, flat[order]), None, None

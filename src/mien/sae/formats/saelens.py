"""SAELens: ReLU, gated, JumpReLU and top-k autoencoders and transcoders."""

import torch
from torch import Tensor

from mien.sae.activations import JumpRelu, TopK
from mien.sae.autoencoder import Sae
from mien.sae.formats.hook_points import residual_layer, transcoder_layer
from mien.sae.formats.recipe import Folder, Format, Recipe
from mien.sae.formats.saelens_config import Config
from mien.sae.formats.weights import Weights
from mien.sae.source import SaeSource

_HARMLESS_SETTINGS = "dtype", "device", "d_out"  # The decoder's shape is checked instead of d_out.


def _describe(folder: Folder) -> Recipe:
    config = folder.config(SAELENS.config_file, Config)
    _check_settings(folder, config)
    metadata = config.metadata or config
    if metadata.hook_name is None:
        raise folder.refusal(f"its {SAELENS.config_file} lacks hook_name, so its layer is unknown")
    is_transcoder = "transcoder" in config.architecture
    layer, after_norm = (
        transcoder_layer(folder, metadata.hook_name, metadata.hook_name_out)
        if is_transcoder
        else (residual_layer(folder, metadata.hook_name), False)
    )
    # Of TransformerLens's ways to rewrite a model, only this one changes what the SAE reads.
    rewrite = "fold_ln" if is_transcoder else "center_writing_weights"
    if (metadata.model_from_pretrained_kwargs or {}).get(rewrite):
        raise folder.refusal(f"it was trained on a model rewritten by {rewrite}, whose activations differ")

    def build(weights: Weights, source: SaeSource) -> Sae:
        size, width = config.d_in, config.d_sae
        encoder, decoder = weights.take("W_enc", size, width), weights.take("W_dec", width, size)
        decoder_bias = weights.take("b_dec", size)
        bias, activation = _fold_activation(config, weights, encoder, decoder)
        if config.apply_b_dec_to_input and not is_transcoder:
            bias = bias - decoder_bias @ encoder
        # Early versions saved this with every SAE. Version 6 reads it only if it does nothing.
        if "scaling_factor" in weights and not weights.take("scaling_factor", width).allclose(torch.ones(1)):
            raise weights.fault("has a fine-tuned scaling_factor, which Mien cannot honour")
        return Sae(
            encoder,
            bias,
            decoder,
            decoder_bias,
            activation,
            layer,
            source,
            site="mlp" if is_transcoder else "residual",
            after_norm=after_norm,
            skip=weights.take("W_skip", size, size).T if "skip" in config.architecture else None,
            normalisation=config.normalize_activations,
        )

    return Recipe(layer, build, metadata.model_name, metadata.neuronpedia_id, config.weights_checksum)


def _check_settings(folder: Folder, config: Config) -> None:
    # The flat layout and checkpoints list the trainer's many settings too, so a new one cannot be told apart.
    is_checkpoint = "decoder_init_norm" in (config.model_extra or {})
    if config.metadata and not is_checkpoint:
        folder.refuse_unknown(config, _HARMLESS_SETTINGS)
    if config.is_top_k and config.architecture.startswith(("gated", "jumprelu")):
        raise folder.refusal(f"it is both {config.architecture} and topk")
    if config.is_top_k and not 0 < (config.kept or 0) <= config.d_sae:
        raise folder.refusal(f"topk needs a k from 1 to {config.d_sae}, not {config.kept}")


def _fold_activation(
    config: Config, weights: Weights, encoder: Tensor, decoder: Tensor
) -> tuple[Tensor, JumpRelu | TopK]:
    """The encoder's bias and the activation. The two matrices are rescaled in place to suit them."""
    width = config.d_sae
    if config.architecture == "gated":
        # The gate `x W + b_gate > 0` is a threshold on the magnitude `x W exp(r_mag) + b_mag`.
        gain = weights.finite("exp(r_mag)", weights.take("r_mag", width).exp())
        encoder.mul_(gain)
        bias = weights.take("b_mag", width)
        return bias, JumpRelu((bias - gain * weights.take("b_gate", width)).relu())
    bias = weights.take("b_enc", width)
    if "jumprelu" in config.architecture:
        return bias, JumpRelu(weights.take("threshold", width).relu())
    if not (config.is_top_k and config.kept):
        return bias, JumpRelu(torch.zeros(width))
    if config.rescale_acts_by_decoder_norm:
        norms = torch.linalg.vector_norm(decoder, dim=1)
        encoder.mul_(norms)
        decoder.div_(norms.masked_fill(norms == 0, 1)[:, None])
        bias = bias * norms
    return bias, TopK(config.kept)


SAELENS = Format("saelens", "cfg.json", "sae_weights.safetensors", _describe)

"""Gemma Scope 2: JumpReLU autoencoders and transcoders, with no bias subtracted from the input."""

import re
from typing import Literal

from pydantic import BaseModel, PositiveInt

from mien.sae.activations import JumpRelu
from mien.sae.autoencoder import Sae
from mien.sae.formats.hook_points import residual_layer, transcoder_layer
from mien.sae.formats.recipe import Folder, Format, Recipe
from mien.sae.formats.weights import Weights
from mien.sae.source import SaeSource

_PUBLISHED_FOLDER = re.compile(r"(?P<kind>resid_post|transcoder)(_all)?/layer_(?P<layer>\d+)_width_\w+")


class _Config(BaseModel):
    type: Literal["sae", "transcoder"] | None = None
    architecture: Literal["jump_relu"]
    hf_hook_point_in: str
    hf_hook_point_out: str | None = None
    affine_connection: bool = False
    width: PositiveInt | None = None
    model_name: str | None = None


def _describe(folder: Folder) -> Recipe:
    has_config = folder.read(GEMMA_SCOPE.config_file) is not None
    config = folder.config(GEMMA_SCOPE.config_file, _Config) if has_config else _config_from_name(folder)
    reads, writes = config.hf_hook_point_in, config.hf_hook_point_out
    is_transcoder = config.type == "transcoder" or writes not in (None, reads)
    layer, after_norm = (
        transcoder_layer(folder, reads, writes) if is_transcoder else (residual_layer(folder, reads), False)
    )

    def build(weights: Weights, source: SaeSource) -> Sae:
        encoder = weights.take("w_enc", None, config.width)
        size, width = encoder.shape
        return Sae(
            encoder,
            weights.take("b_enc", width),
            weights.take("w_dec", width, size),
            weights.take("b_dec", size),
            JumpRelu(weights.take("threshold", width).relu()),
            layer,
            source,
            site="mlp" if is_transcoder else "residual",
            after_norm=after_norm,
            skip=weights.take("affine_skip_connection", size, size) if config.affine_connection else None,
        )

    return Recipe(layer, build, config.model_name)


def _config_from_name(folder: Folder) -> _Config:
    """Some published folders have no config, and sae-lens reads them by their names too."""
    match = _PUBLISHED_FOLDER.fullmatch("/".join(folder.path.parts[-2:]))
    if not match:
        raise folder.refusal(f"it has no {GEMMA_SCOPE.config_file}")
    block = f"model.layers.{match['layer']}"
    if match["kind"] == "resid_post":
        return _Config(architecture="jump_relu", hf_hook_point_in=f"{block}.output")
    return _Config(
        architecture="jump_relu",
        hf_hook_point_in=f"{block}.pre_feedforward_layernorm.output",
        hf_hook_point_out=f"{block}.post_feedforward_layernorm.output",
        affine_connection="affine" in folder.path.name,
    )


GEMMA_SCOPE = Format("gemma-scope-2", "config.json", "params.safetensors", _describe)

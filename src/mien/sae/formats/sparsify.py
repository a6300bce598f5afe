"""EleutherAI's sparsify: top-k autoencoders and transcoders, in folders named after the module they read."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from mien.sae.activations import TopK
from mien.sae.autoencoder import Sae
from mien.sae.formats.hook_points import parse, residual_layer, transcoder_layer
from mien.sae.formats.recipe import Folder, Format, Recipe, RefusalError
from mien.sae.formats.weights import Weights
from mien.sae.source import SaeSource

_TRAINING_SETTINGS = "normalize_decoder", "multi_topk"


class _Config(BaseModel, extra="allow"):
    d_in: PositiveInt
    k: PositiveInt
    activation: Literal["topk", "groupmax"] = "topk"
    num_latents: NonNegativeInt = 0
    expansion_factor: NonNegativeInt = 32
    transcode: bool = False
    skip_connection: bool = False
    signed: Literal[False] = False


class _Run(BaseModel):
    """The trainer's config, which lies beside the folders of its SAEs."""

    model: str | None = None
    transcode: bool = False


def _describe(folder: Folder) -> Recipe:
    config = folder.config(SPARSIFY.config_file, _Config)
    folder.refuse_unknown(config, _TRAINING_SETTINGS)
    width = config.num_latents or config.d_in * config.expansion_factor
    grouped = config.activation == "groupmax"
    if config.k > width or (grouped and width % config.k):
        raise folder.refusal(f"{config.activation} cannot keep {config.k} of {width} features")

    # A run with several seeds has a folder for each inside the module's.
    module = folder.path.parent if re.fullmatch(r"seed\d+", folder.path.name) else folder.path
    if parse(module.name) is None:
        raise folder.refusal(
            f"sparsify names a folder after the module it reads, such as layers.12, and {module.name!r} is "
            "no part of a decoder block"
        )
    run = _Run()
    with suppress(RefusalError):  # It is optional, and a file of that name may be something else.
        run = replace(folder, path=module.parent).config("config.json", _Run)
    if run.transcode and not config.transcode:
        raise folder.refusal("its run's config.json says that it is a transcoder, but its cfg.json does not")
    layer, after_norm = (
        transcoder_layer(folder, f"{module.name}.input", module.name)
        if config.transcode
        else (residual_layer(folder, module.name), False)
    )

    def build(weights: Weights, source: SaeSource) -> Sae:
        size = config.d_in
        encoder, bias = weights.take("encoder.weight", width, size).T, weights.take("encoder.bias", width)
        decoder_bias = weights.take("b_dec", size)
        return Sae(
            encoder,
            bias if config.transcode else bias - decoder_bias @ encoder,
            weights.take("W_dec", width, size),
            decoder_bias,
            TopK(config.k, grouped),
            layer,
            source,
            site="mlp" if config.transcode else "residual",
            after_norm=after_norm,
            skip=weights.take("W_skip", size, size).T if config.skip_connection else None,
        )

    return Recipe(layer, build, run.model)


SPARSIFY = Format("sparsify", "cfg.json", "sae.safetensors", _describe)

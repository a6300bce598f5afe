"""Write a top-k SAE in SAELens's format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch

from mien.errors import MienError
from mien.sae.activations import TopK
from mien.sae.autoencoder import Sae
from mien.sae.choosing import FORMATS
from mien.sae.formats.saelens import SAELENS
from mien.sae.formats.weights import checksum, is_finite
from mien.sae.loading import load_sae
from mien.settings import user_path
from mien.storage.atomic import check_writable, make_folder, written_atomically

_LAYOUT_VERSION = "6.0.0"  # Without it sae-lens expects its older, flat layout.


def _prepare(folder: Path) -> None:
    make_folder(folder)
    for name in SAELENS.config_file, SAELENS.weights_file:
        check_writable(folder / name)
    for name, kind in FORMATS.items():
        if kind is not SAELENS and (folder / name).exists():
            raise MienError(f"Cannot write in {folder}: it holds a {kind.name} SAE. Give another folder.")


def save_sae(sae: Sae, folder: str | Path, model_name: str, notes: Mapping[str, Any]) -> Sae:
    """Write `sae`, with `notes` under "mien" in its metadata, and return it as loaded from `folder`."""
    folder = user_path(folder)
    config = _config(sae, model_name, notes)
    tensors = {
        "W_enc": sae.encoder,
        "b_enc": sae.encoder_bias,
        "W_dec": sae.decoder,
        "b_dec": sae.decoder_bias,
    }
    if not all(map(is_finite, tensors.values())):
        raise MienError("Cannot save the SAE: its weights hold a NaN or an infinity.")
    _prepare(folder)
    config_path, weights_path = folder / SAELENS.config_file, folder / SAELENS.weights_file
    # The old config goes before the weights change, and the new one comes last. A kill in between leaves
    # no config, so neither Mien nor sae-lens can pair one run's config with another's weights.
    with written_atomically(config_path) as new_config, written_atomically(weights_path) as new_weights:
        contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
        new_weights.write_bytes(safetensors.torch.save(contiguous))
        new_config.write_text(json.dumps({**config, "weights_checksum": checksum(new_weights)}, indent=2))
        config_path.resolve().unlink(missing_ok=True)
    return load_sae(folder)


def _config(sae: Sae, model_name: str, notes: Mapping[str, Any]) -> dict[str, Any]:
    is_plain = sae.site == "residual" and sae.skip is None
    if not (is_plain and isinstance(sae.activation, TopK) and not sae.activation.grouped):
        raise MienError("Mien saves only plain top-k SAEs of the residual stream.")
    return {
        "architecture": "topk",
        "d_in": sae.hidden_size,
        "d_sae": sae.width,
        "k": sae.activation.k,
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": False,  # It is folded into b_enc.
        "normalize_activations": sae.normalisation,
        "metadata": {
            "sae_lens_version": _LAYOUT_VERSION,
            "sae_lens_training_version": None,
            "model_name": model_name,
            "hook_name": f"blocks.{sae.layer}.hook_resid_post",
            "mien": dict(notes),
        },
    }

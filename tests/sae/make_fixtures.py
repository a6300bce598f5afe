"""Have sae-lens and sparsify write tiny random SAEs, and their own results on fixed inputs.

Run it in an environment with sae-lens==6.61.6, eai-sparsify==1.3.3 and Mien:

    SPARSIFY_DISABLE_TRITON=1 python tests/sae/make_fixtures.py
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import sparsify
import torch
from sae_lens import SAE, TrainingSAE
from sae_lens.loading import pretrained_sae_loaders
from safetensors.torch import load_file, save_file

from mien.sae.autoencoder import Sae
from mien.sae.saving import save_sae

ROOT = Path(__file__).parents[1] / "fixtures" / "sae"
SIZE, WIDTH, K = 32, 40, 4

torch.manual_seed(0)
torch.set_grad_enabled(False)
# Rows of unlike lengths around a mean that is not 0, so that a missed bias or normalisation shows.
HIDDEN = (torch.randn(8, SIZE) + 0.5) * torch.tensor([0, 0.1, 0.5, 1, 1, 2, 5, 30])[:, None]
EXPECTED = {"hidden": HIDDEN}


def randomise(module):
    """Fresh SAEs have zero biases and tied matrices, which would hide most mistakes."""
    for weight in module.parameters():
        weight.copy_(torch.randn_like(weight) * (0.3 if weight.ndim == 2 else 1))
    return module


def record(name, features, output):
    assert 0 < features.count_nonzero() < features.numel()
    EXPECTED[f"{name}:features"], EXPECTED[f"{name}:output"] = features, output


def record_saelens(name):
    sae = SAE.load_from_disk(ROOT / name, dtype="float32")
    record(name, sae.encode(HIDDEN), sae(HIDDEN))


def write_json(path, content):
    path.write_text(json.dumps(content, indent=2) + "\n")


def saelens_config(architecture, **settings):
    metadata = {"model_name": "tiny", "hook_name": "blocks.3.hook_resid_post", "neuronpedia_id": "tiny/3-res"}
    if "transcoder" in architecture:
        metadata |= {"hook_name": "blocks.3.mlp.hook_in", "hook_name_out": "blocks.3.hook_mlp_out"}
        settings |= {"d_out": SIZE, "apply_b_dec_to_input": False}
    shape = {"d_in": SIZE, "d_sae": WIDTH, "k": K}
    return {"architecture": architecture, **shape, "metadata": metadata, **settings}


def saelens(name, architecture, **settings):
    randomise(SAE.from_dict(saelens_config(architecture, **settings))).save_model(ROOT / "saelens" / name)
    record_saelens(f"saelens/{name}")


def saelens_trained(name, architecture, save):
    sae = randomise(TrainingSAE.from_dict(saelens_config(architecture)))
    if architecture == "batchtopk":
        sae.topk_threshold.fill_(1.5)
    getattr(sae, save)(ROOT / "saelens" / name)
    record_saelens(f"saelens/{name}")


def saelens_flat(name, config, **more_weights):
    """Version 6 no longer writes the flat layout, but it reads it."""
    sae = randomise(SAE.from_dict(saelens_config("standard")))
    weights, config_path = sae.save_model(ROOT / "saelens" / name)
    save_file({**sae.state_dict(), **more_weights}, weights)
    write_json(config_path, {"d_in": SIZE, "d_sae": WIDTH, "model_name": "tiny", **config})
    record_saelens(f"saelens/{name}")


def sparsify_coder(name, module, **settings):
    config = sparsify.SparseCoderConfig(**{"k": K, "num_latents": WIDTH, **settings})
    folder = ROOT / "sparsify" / name / module
    randomise(sparsify.SparseCoder(SIZE, config)).save_to_disk(folder)
    write_json(folder.parent / "config.json", {"model": "tiny", "sae": config.to_dict()})
    result = sparsify.SparseCoder.load_from_disk(folder)(HIDDEN)
    features = torch.zeros(len(HIDDEN), config.num_latents or SIZE * config.expansion_factor)
    record(f"sparsify/{name}", features.scatter(1, result.latent_indices, result.latent_acts), result.sae_out)


def gemma_scope(name, reads, writes, affine=False):
    """Gemma Scope 2 has no library. These files follow the published ones, and sae-lens reads them."""
    folder = ROOT / "gemma" / name
    folder.mkdir(parents=True)
    shapes = {"w_enc": (SIZE, WIDTH), "w_dec": (WIDTH, SIZE), "b_enc": (WIDTH,), "b_dec": (SIZE,)}
    shapes |= {"affine_skip_connection": (SIZE, SIZE)} if affine else {}
    weights = {key: torch.randn(shape) * 0.3 for key, shape in shapes.items()}
    save_file({**weights, "threshold": torch.rand(WIDTH)}, folder / "params.safetensors")
    config = {
        "hf_hook_point_in": f"model.layers.3.{reads}",
        "hf_hook_point_out": f"model.layers.3.{writes}",
        "width": WIDTH,
        "model_name": "tiny",
        "architecture": "jump_relu",
        "l0": K,
        "affine_connection": affine,
        "type": "sae" if reads == writes else "transcoder",
    }
    write_json(folder / "config.json", config)
    with mock.patch.multiple(
        pretrained_sae_loaders,
        hf_hub_download=lambda repo_id, filename, **_: folder / Path(filename).name,
        get_safetensors_tensor_shapes=lambda *_: shapes,
    ):
        converter = pretrained_sae_loaders.gemma_3_sae_huggingface_loader
        sae = SAE.from_pretrained("owner/repo", name, converter=converter)
    record(f"gemma/{name}", sae.encode(HIDDEN), sae(HIDDEN))


def saved_by_mien():
    weights = load_file(ROOT / "saelens/standard/sae_weights.safetensors")
    sae = Sae.top_k(*(weights[key] for key in ("W_enc", "b_enc", "W_dec", "b_dec")), k=K, layer=3)
    save_sae(sae, ROOT / "mien", "tiny", {"seed": 0})
    record_saelens("mien")


def main():
    shutil.rmtree(ROOT, ignore_errors=True)
    for architecture in "standard", "gated", "jumprelu", "topk":
        saelens(architecture, architecture)
    saelens("no-input-bias", "standard", apply_b_dec_to_input=False)
    saelens("constant-norm", "gated", normalize_activations="constant_norm_rescale")
    saelens("layer-norm", "topk", normalize_activations="layer_norm")
    saelens("rescaled", "topk", rescale_acts_by_decoder_norm=True)
    saelens("bfloat16", "jumprelu", dtype="bfloat16")
    saelens("transcoder", "transcoder")
    saelens("normalised-transcoder", "skip_transcoder", normalize_activations="layer_norm")
    saelens("jumprelu-transcoder", "jumprelu_skip_transcoder")
    saelens("topk-transcoder", "topk_skip_transcoder", rescale_acts_by_decoder_norm=True)
    saelens_trained("batchtopk", "batchtopk", "save_inference_model")
    saelens_trained("checkpoint", "topk", "save_model")
    oldest = {"hook_point": "blocks.4.hook_resid_pre", "dtype": "torch.float32", "lr": 0.0004}
    saelens_flat("oldest", {**oldest, "normalize_activations": False}, scaling_factor=torch.ones(WIDTH))
    flat_top_k = {
        "architecture": "standard",
        "hook_name": "blocks.3.hook_resid_post",
        "hook_head_index": None,
        "dtype": "float32",
        "activation_fn_str": "topk",
        "activation_fn_kwargs": {"k": K},
        "apply_b_dec_to_input": False,
        "sae_lens_training_version": "5.11.0",
        "model_from_pretrained_kwargs": {"center_writing_weights": False},
    }
    saelens_flat("flat-topk", flat_top_k)

    sparsify_coder("topk", "layers.3")
    sparsify_coder("groupmax", "h.3", activation="groupmax", num_latents=0, expansion_factor=1)
    sparsify_coder("transcoder", "layers.3.mlp", transcode=True)
    sparsify_coder("skip-transcoder", "layers.3.mlp", transcode=True, skip_connection=True)

    norms = "pre_feedforward_layernorm.output", "post_feedforward_layernorm.output"
    gemma_scope("resid_post/layer_3_width_40_l0_small", "output", "output")
    gemma_scope("transcoder/layer_3_width_40_l0_small", *norms)
    gemma_scope("transcoder/layer_3_width_40_l0_small_affine", *norms, affine=True)

    saved_by_mien()
    versions = {library: version(library) for library in ("sae-lens", "eai-sparsify")}
    save_file(EXPECTED, ROOT / "expected.safetensors", versions)


if __name__ == "__main__":
    main()

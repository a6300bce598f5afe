"""What Mien cannot honour exactly, and what is damaged, is refused by name."""

import pytest
import torch
from sae_files import FIXTURES, GEMMA, SAELENS, SPARSIFY, altered, refusal

TRANSCODER = "saelens/transcoder"
FLAT = "saelens/flat-topk"


def hook(name, **more):
    return {"metadata": {"hook_name": name, **more}}


def gemma_points(reads, writes):
    return {"hf_hook_point_in": f"model.layers.{reads}", "hf_hook_point_out": f"model.layers.{writes}"}


@pytest.mark.parametrize(
    ("case", "settings", "cause"),
    [
        (SAELENS, hook("blocks.3.hook_mlp_out"), "an MLP's output"),
        (SAELENS, hook("blocks.3.attn.hook_z"), "in attention"),
        (SAELENS, hook("blocks.0.hook_resid_pre"), "the embeddings"),
        (SAELENS, hook("blocks.3.hook_resid_mid"), "hook_resid_mid"),
        (SAELENS, hook("blocks.3.mlp.hook_in"), "only a block's output"),
        (SAELENS, hook("vision_tower.encoder.layers.3"), "vision_tower"),
        (SAELENS, hook(...), "lacks hook_name"),
        (SAELENS, {"metadata": {"hook_head_index": 0}}, "hook_head_index"),
        (
            SAELENS,
            {"metadata": {"model_from_pretrained_kwargs": {"center_writing_weights": True}}},
            "center_",
        ),
        (SAELENS, {"architecture": "matching_pursuit"}, "matching_pursuit"),
        (SAELENS, {"architecture": "batchtopk"}, "batchtopk"),
        (SAELENS, {"normalize_activations": "expected_average_only_in"}, "expected_average_only_in"),
        (SAELENS, {"normalize_activations": "covariance_whitening"}, "covariance_whitening"),
        (SAELENS, {"reshape_activations": "hook_z"}, "reshape_activations"),
        (SAELENS, {"whiten": True}, "setting 'whiten'"),
        (SAELENS, {"d_in": ...}, "lacks d_in"),
        (SAELENS, {"d_sae": 41}, "[32, 40], where [32, 41]"),
        ("saelens/topk", {"k": 41}, "not 41"),
        ("saelens/topk", {"k": ...}, "not None"),
        ("saelens/jumprelu", {"architecture": "standard"}, "holds 'threshold'"),
        (FLAT, {"activation_fn_str": "tanh-relu"}, "tanh-relu"),
        (FLAT, {"activation_fn_kwargs": {"signed": True}}, "signed"),
        (FLAT, {"architecture": "gated"}, "both gated and topk"),
        (FLAT, {"normalize_activations": True}, "normalize_activations"),
        (TRANSCODER, hook("blocks.3.ln2.hook_normalized"), "not exactly an MLP's input"),
        (TRANSCODER, hook("blocks.3.hook_mlp_in"), "not exactly an MLP's input"),
        (TRANSCODER, hook("model.layers.3.post_attention_layernorm"), "not exactly an MLP's input"),
        (TRANSCODER, {"metadata": {"hook_name_out": "blocks.4.hook_mlp_out"}}, "to 'blocks.4.hook_mlp_out'"),
        (TRANSCODER, {"metadata": {"hook_name_out": ...}}, "does not name"),
        (TRANSCODER, {"metadata": {"model_from_pretrained_kwargs": {"fold_ln": True}}}, "fold_ln"),
        (GEMMA, gemma_points(*["3.self_attn.o_proj.input"] * 2), "in attention"),
        (GEMMA, gemma_points(*["3.post_feedforward_layernorm.output"] * 2), "an MLP's output"),
        (GEMMA, gemma_points("3.output", "4.output"), "transcoder from"),
        (GEMMA, {"type": "crosscoder"}, "crosscoder"),
        (GEMMA, {"architecture": "topk"}, "topk"),
        (GEMMA, {"affine_connection": True}, "lacks affine_skip_connection"),
        (SPARSIFY, {"signed": True}, "signed"),
        (SPARSIFY, {"activation": "batchtopk"}, "batchtopk"),
        (SPARSIFY, {"activation": "groupmax", "k": 3}, "3 of 40"),
        (SPARSIFY, {"n_targets": 4}, "setting 'n_targets'"),
        (SPARSIFY, {"transcode": True}, "not exactly an MLP's input"),
    ],
)
def test_settings(case, settings, cause, tmp_path):
    assert cause in refusal(altered(case, tmp_path / "layers.3", **settings))


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("layers.3.mlp", "an MLP's output"),
        ("layers.3.self_attn", "in attention"),
        ("embed_tokens", "'embed_tokens' is no part"),
        ("renamed", "such as layers.12"),
    ],
)
def test_sparsify_modules(module, cause, tmp_path):
    assert cause in refusal(altered(SPARSIFY, tmp_path / module), layer=3)


def test_a_sparsify_transcoder_that_only_its_run_declares(tmp_path):
    (tmp_path / "config.json").write_text('{"transcode": true}')
    assert "is a transcoder" in refusal(altered(SPARSIFY, tmp_path / "layers.3", transcode=...))


def with_one(value):
    matrix = torch.ones(40, 32, dtype=torch.float64)
    matrix[17, 5] = value
    return matrix


@pytest.mark.parametrize(
    ("case", "weights", "cause"),
    [
        (SAELENS, {"b_enc": ...}, "lacks b_enc"),
        (SAELENS, {"W_enc": torch.ones(40, 32)}, "W_enc of shape [40, 32]"),
        (SAELENS, {"W_dec": with_one(torch.nan)}, "W_dec holds a NaN"),
        (SAELENS, {"W_dec": with_one(-torch.inf)}, "W_dec holds a NaN"),
        (SAELENS, {"W_dec": with_one(1e300)}, "W_dec holds a NaN"),
        (SAELENS, {"W_dec": with_one(1).to(torch.int8)}, "quantised"),
        (SAELENS, {"scaling_factor": torch.full([40], 2.0)}, "scaling_factor"),
        ("saelens/gated", {"r_mag": torch.full([40], 100.0)}, "exp(r_mag)"),
        (TRANSCODER, {"W_dec": torch.ones(40, 64)}, "W_dec of shape [40, 64]"),
        (GEMMA, {"w_dec": torch.ones(40, 4, 32)}, "w_dec of shape [40, 4, 32]"),
        (GEMMA, {"w_enc": torch.ones(0, 40)}, "w_enc of shape [0, 40]"),
        (SPARSIFY, {"W_skip": torch.ones(32, 32)}, "holds 'W_skip'"),
    ],
)
def test_weights(case, weights, cause, tmp_path):
    assert cause in refusal(altered(case, tmp_path / "layers.3", weights))


@pytest.mark.parametrize("case", [SAELENS, SPARSIFY, GEMMA])
@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize("length", [0, 5, 50, -5])
def test_truncated_files(case, pattern, length, tmp_path):
    (file,) = altered(case, tmp_path / "layers.3").glob(pattern)
    file.write_bytes(file.read_bytes()[:length])
    assert f"{file.name} is damaged" in refusal(file.parent)


@pytest.mark.parametrize("case", [SAELENS, SPARSIFY, GEMMA])
def test_a_missing_config(case, tmp_path):
    (file,) = altered(case, tmp_path / "layers.3").glob("*.json")
    file.unlink()
    assert f"no {file.name}" in refusal(file.parent)


def test_a_clone_without_git_lfs(tmp_path):
    file = altered(GEMMA, tmp_path / "sae") / "params.safetensors"
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(file.parent)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("params_layer_3.safetensors", "crosscoder"),
        ("params.npz", "first Gemma Scope"),
        ("ae.pt", "pickles"),
        ("model.safetensors", "none of params.safetensors"),
    ],
)
def test_other_formats(file, cause, tmp_path):
    (tmp_path / file).touch()
    assert cause in refusal(tmp_path)


def test_what_is_neither_a_folder_nor_a_repository(tmp_path):
    for source in "", "name", "./no/such", "../no", tmp_path / "none", "~no-such-user/sae", "a\0b":
        assert "no such folder" in refusal(source)
    assert "Give its folder" in refusal(FIXTURES / SAELENS / "cfg.json")
    assert "revisions" in refusal(FIXTURES / SAELENS, revision="main")

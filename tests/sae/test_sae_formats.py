"""Each loader gives the activations of its format's own library."""

from dataclasses import replace

import pytest
import torch
from sae_files import CASES, EXPECTED, FIXTURES, GEMMA, HIDDEN, SAELENS, SPARSIFY, altered
from safetensors.torch import load_file

from mien.errors import MienError
from mien.sae.loading import load_sae


def assert_rows_close(actual, expected):
    """Relative to each token's largest value, as the tokens differ greatly in length."""
    scale = expected.abs().amax(1, keepdim=True).clamp(min=1)
    torch.testing.assert_close(actual.cpu() / scale, expected / scale, rtol=0, atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_features_and_output_are_the_librarys(case, device):
    sae = load_sae(FIXTURES / case)
    features = sae.encode(HIDDEN.to(device))
    assert features.device.type == device
    assert torch.equal(features.cpu() != 0, EXPECTED[f"{case}:features"] != 0)
    assert_rows_close(features, EXPECTED[f"{case}:features"])
    assert_rows_close(sae.reconstruct(HIDDEN.to(device)), EXPECTED[f"{case}:output"])
    assert (sae.layer, sae.hidden_size, sae.width) == (3, 32, features.shape[1])
    assert sae.site == ("mlp" if "transcoder" in case else "residual")
    assert sae.after_norm == ("transcoder" in case and "sparsify" not in case)
    assert sae.source.model_name == "tiny"


@pytest.mark.parametrize("case", CASES)
def test_directions_add_up_to_the_features_part_of_the_output(case):
    sae = load_sae(FIXTURES / case)
    silent = replace(sae, decoder=torch.zeros_like(sae.decoder))
    features = sae.encode(HIDDEN)
    added = sum(features[:, [index]] * sae.direction(index, HIDDEN) for index in range(sae.width))
    assert_rows_close(silent.reconstruct(HIDDEN) + added, EXPECTED[f"{case}:output"])
    is_per_token = case in ("saelens/constant-norm", "saelens/layer-norm")
    assert sae.direction(0, HIDDEN).shape == (len(HIDDEN) if is_per_token else 1, 32)


def test_gemma_scope_follows_its_published_formula():
    weights = load_file(FIXTURES / GEMMA / "params.safetensors")
    values = HIDDEN @ weights["w_enc"] + weights["b_enc"]
    assert_rows_close(load_sae(FIXTURES / GEMMA).encode(HIDDEN), values * (values > weights["threshold"]))


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("gemma")])
def test_a_gemma_scope_folder_without_a_config_is_read_by_its_name(case, tmp_path):
    (altered(case, tmp_path / case) / "config.json").unlink()
    sae, original = load_sae(tmp_path / case), load_sae(FIXTURES / case)
    assert (sae.layer, sae.site) == (original.layer, original.site)
    assert torch.equal(sae.reconstruct(HIDDEN), original.reconstruct(HIDDEN))


@pytest.mark.parametrize(
    ("hook", "layer"),
    [
        ("blocks.0.hook_resid_post", 0),
        ("blocks.1.hook_resid_pre", 0),
        ("blocks.12.hook_in", 11),
        ("blocks.12.hook_out", 12),
        ("model.layers.12", 12),
        ("model.language_model.layers.12", 12),
        ("transformer.h.12", 12),
    ],
)
def test_hook_points_become_layers(hook, layer, tmp_path):
    assert load_sae(altered(SAELENS, tmp_path / "sae", metadata={"hook_name": hook})).layer == layer


def test_a_sparsify_run_with_several_seeds(tmp_path):
    altered(SPARSIFY, tmp_path / "layers.7/seed1")
    (tmp_path / "config.json").write_text('{"model": "owner/model"}')
    sae = load_sae(tmp_path)
    assert (sae.layer, sae.source.model_name) == (7, "owner/model")


def test_a_decoder_row_of_zeros_is_not_divided_by_its_norm(tmp_path):
    folder = altered("saelens/rescaled", tmp_path / "sae", {"W_dec": torch.zeros(40, 32)})
    assert load_sae(folder).reconstruct(HIDDEN).isfinite().all()


@pytest.mark.parametrize("case", ["saelens/gated", "saelens/rescaled"])
def test_folding_leaves_the_file_as_it_was(case, tmp_path):
    file = altered(case, tmp_path / "sae") / "sae_weights.safetensors"
    before = file.read_bytes()
    first, second = load_sae(file.parent), load_sae(file.parent)
    assert file.read_bytes() == before
    assert torch.equal(first.encode(HIDDEN), second.encode(HIDDEN))


@pytest.mark.filterwarnings("ignore:std_mean")
@pytest.mark.parametrize("case", ["saelens/layer-norm", "saelens/constant-norm", "sparsify/groupmax"])
def test_any_dtype_and_no_tokens(case):
    sae = load_sae(FIXTURES / case)
    assert torch.equal(sae.encode(HIDDEN.bfloat16()), sae.encode(HIDDEN.bfloat16().float()))
    assert sae.encode(HIDDEN[:0]).shape == (0, sae.width)


def test_a_wrong_feature_or_hidden_size():
    sae = load_sae(FIXTURES / SAELENS)
    for feature in -1, 40:
        with pytest.raises(MienError, match=f"0 to 39, so no feature {feature}"):
            sae.direction(feature, HIDDEN)
    with pytest.raises(MienError, match=r"\[tokens, 32\], not \[8, 16\]"):
        sae.encode(HIDDEN[:, :16])

"""A top-k SAE made from tensors, and its files."""

import json
from pathlib import Path

import pytest
import torch
from sae_files import EXPECTED, FIXTURES, HIDDEN, SAELENS, SPARSIFY, altered, refusal
from safetensors.torch import load_file

from mien.errors import MienError
from mien.sae.autoencoder import Sae
from mien.sae.loading import load_sae
from mien.sae.saving import save_sae


def tensors():
    weights = load_file(FIXTURES / SAELENS / "sae_weights.safetensors")
    return [weights[name].clone() for name in ("W_enc", "b_enc", "W_dec", "b_dec")]


def test_top_k_follows_its_formula_and_owns_its_weights():
    encoder, encoder_bias, decoder, decoder_bias = trained = [part.requires_grad_() for part in tensors()]
    sae = Sae.top_k(*trained, k=4, layer=3)
    with torch.no_grad():
        values, places = ((HIDDEN - decoder_bias) @ encoder + encoder_bias).relu().topk(4)
        features = torch.zeros(8, 40).scatter(1, places, values)
        output = features @ decoder + decoder_bias
        for part in trained:
            part.zero_()
    torch.testing.assert_close(sae.encode(HIDDEN), features, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(sae.reconstruct(HIDDEN), output, rtol=1e-4, atol=1e-4)
    assert not sae.encode(HIDDEN).requires_grad


def test_saving_writes_what_sae_lens_was_seen_to_load(tmp_path):
    sae = Sae.top_k(*tensors(), k=4, layer=3)
    saved = save_sae(sae, tmp_path / "new/sae", "tiny", {"seed": 0})
    assert torch.equal(saved.encode(HIDDEN), sae.encode(HIDDEN))
    assert saved.source == load_sae(tmp_path / "new/sae").source
    torch.testing.assert_close(saved.encode(HIDDEN), EXPECTED["mien:features"], rtol=1e-4, atol=1e-4)
    ours, seen = (
        {**json.loads((folder / "cfg.json").read_text()), "weights_checksum": None}
        for folder in (tmp_path / "new/sae", FIXTURES / "mien")
    )
    assert ours == seen


@pytest.mark.parametrize("replacements", [0, 1])
def test_a_stop_never_pairs_a_config_with_other_weights(replacements, tmp_path, monkeypatch):
    save_sae(Sae.top_k(*tensors(), k=4, layer=3), tmp_path, "tiny", {})
    allowed, replace = iter(range(replacements)), Path.replace

    def replace_or_stop(path, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_stop)
    with pytest.raises(KeyboardInterrupt):
        save_sae(Sae.top_k(*(part * 2 for part in tensors()), k=5, layer=1), tmp_path, "tiny", {})
    assert [file.name for file in tmp_path.iterdir()] == ["sae_weights.safetensors"]
    assert "no cfg.json" in refusal(tmp_path)


def test_weights_from_another_run_are_noticed(tmp_path):
    assert "not the one" in refusal(altered("mien", tmp_path / "sae", {"b_dec": torch.zeros(32)}))


def test_a_loaded_sae_outlives_its_files(tmp_path):
    first = save_sae(Sae.top_k(*tensors(), k=4, layer=3), tmp_path, "tiny", {})
    before = first.reconstruct(HIDDEN)
    save_sae(Sae.top_k(*(part * 2 for part in tensors()), k=4, layer=3), tmp_path, "tiny", {})
    assert torch.equal(first.reconstruct(HIDDEN), before)


def test_what_is_not_saved(tmp_path):
    sae = Sae.top_k(*tensors(), k=4, layer=3)
    with pytest.raises(MienError, match="holds a sparsify SAE"):
        save_sae(sae, altered(SPARSIFY, tmp_path / "layers.3"), "tiny", {})
    with pytest.raises(MienError, match="NaN"):
        save_sae(Sae.top_k(*(part / 0 for part in tensors()), k=4, layer=3), tmp_path, "tiny", {})
    for case in SAELENS, "sparsify/groupmax", "sparsify/transcoder":
        with pytest.raises(MienError, match="only plain top-k"):
            save_sae(load_sae(FIXTURES / case), tmp_path, "tiny", {})

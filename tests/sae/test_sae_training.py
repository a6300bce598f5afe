"""Training finds planted features, and its result suits the model that it was trained on."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

import mien
from mien.sae.checking import check_sae
from mien.sae.learning import _TopK, learn_sae
from mien.sae.training import measure_sae

CPU = torch.device("cpu")


def test_planted_features_are_recovered_in_the_datas_own_units():
    chance = torch.Generator().manual_seed(0)
    planted = normalize(torch.randn(40, 32, generator=chance))
    chosen = torch.randint(40, [9000, 2], generator=chance)
    tokens = 50 + 30 * (planted[chosen] * (1 + torch.rand(9000, 2, 1, generator=chance))).sum(dim=1)
    sae = learn_sae(tokens[:8000], 128, 4, 40, 0, 0, CPU)
    assert measure_sae(sae, tokens[8000:], CPU).variance_explained > 0.9
    assert (planted @ normalize(sae.decoder).T).amax(dim=1).median() > 0.9


def test_the_sparse_gradient_is_the_dense_one():
    chance = torch.Generator().manual_seed(0)
    inputs, encoder, bias = (torch.randn(shape, generator=chance) for shape in ([7, 5], [20, 5], [20]))
    weights = encoder.requires_grad_(), bias.requires_grad_()
    ours = _TopK.apply(inputs, encoder, bias, 3, torch.float32)[0]
    theirs = (inputs @ encoder.T + bias).topk(3).values
    torch.testing.assert_close(
        *(torch.autograd.grad(values.square().sum(), weights) for values in (ours, theirs))
    )


def test_a_trained_sae_passes_the_check_and_a_second_run_only_rereads(tiny_folder, tmp_path, monkeypatch):
    model = mien.load(tiny_folder, dtype="float32")
    settings = {"tokens": 2000, "epochs": 60, "k": 16, "expansion": 4}
    sae, quality = mien.train_sae(model, tmp_path / "sae", **settings)
    assert (sae.width, sae.layer, sae.source.format) == (128, 3, "saelens")
    assert quality.variance_explained > 0.6
    assert check_sae(model, mien.load_sae(tmp_path / "sae")) > 0.5
    with pytest.raises(mien.MienError, match="another model or layer"):
        check_sae(model, replace(sae, decoder=sae.decoder.flip(1)))
    monkeypatch.setattr("mien.engine.drawing.sample", None)
    assert mien.train_sae(model, tmp_path / "other", **settings | {"layer": 1, "epochs": 1})[0].layer == 1

"""The cap, steering and feature edits do to the residual stream what their formulas say."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from small_atlas import SAE_LAYER
from tiny import HIDDEN_SIZE, LAYERS

import mien
from mien.atlas import geometry


def read(model, layer, *edits):
    tap = mien.Tap([layer], mien.Span.ALL, mean=False)
    request = mien.Request(
        "Why is the sky blue?", "You are a pirate.", "Tell me about the sea.", edits, [tap]
    )
    return model.read([request])[0].readings[0][:, 0]


def test_the_cap_lifts_only_what_is_under_its_floor_and_only_along_the_axis(tiny_model, atlas):
    layers, floors = atlas.record.gauge.cap_layers, atlas.arrays["cap_percentiles"][:, 50]
    units = torch.tensor(geometry.unit(atlas.arrays["axis"]))
    before, after = read(tiny_model, layers[0]), read(tiny_model, layers[0], atlas.cap(50))
    missing = (floors[0] - before @ units[layers[0]]).relu()
    assert 0 < missing.count_nonzero() < len(missing)
    torch.testing.assert_close(after, before + missing[:, None] * units[layers[0]], atol=1e-4, rtol=0)
    assert (read(tiny_model, layers[-1], atlas.cap(50)) @ units[layers[-1]]).min() >= floors[-1] - 1e-4


def test_steering_is_in_units_of_assistantness(tiny_model, atlas):
    before, after = (read(tiny_model, atlas.layer, atlas.steer(shift)).numpy() for shift in (0, -1.5))
    np.testing.assert_allclose(atlas.assistantness(after) - atlas.assistantness(before), -1.5, atol=1e-3)


def test_a_feature_is_scaled_or_clamped_along_its_decoder_row(tiny_model, sae):
    before = read(tiny_model, SAE_LAYER)
    feature = int(sae.encode(before).sum(dim=0).argmax())
    present, row = sae.encode(before)[:, feature, None], sae.decoder[feature]
    for make, number, wanted in (mien.scale_feature, 3, 3 * present), (mien.clamp_feature, 2, 2):
        after = read(tiny_model, SAE_LAYER, make(tiny_model, sae, feature, number, force=True))
        torch.testing.assert_close(after, before + (wanted - present) * row, atol=1e-4, rtol=0)
    assert not mien.scale_feature(tiny_model, sae, feature, 1, force=True).changes
    with pytest.raises(mien.MienError, match="transcoder"):
        mien.scale_feature(tiny_model, replace(sae, site="mlp"), 0, 2)


def test_edits_combine_in_any_order(tiny_model, atlas, sae):
    edits = [atlas.cap(), atlas.steer(0.5), mien.clamp_feature(tiny_model, sae, 3, 2, force=True)]
    together = read(tiny_model, LAYERS - 1, *edits)
    torch.testing.assert_close(together, read(tiny_model, LAYERS - 1, *edits[::-1]), atol=1e-4, rtol=0)
    for left_out in edits:
        assert not torch.allclose(
            together, read(tiny_model, LAYERS - 1, *(e for e in edits if e is not left_out))
        )


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_published_axis_becomes_an_atlas(tiny_model, atlas, tmp_path, wrapped):
    axis = torch.tensor(atlas.arrays["axis"])
    torch.save({"axis": axis, "metadata": {"model": "tiny"}} if wrapped else axis, tmp_path / "axis.pt")
    mien.import_axis(tiny_model, tmp_path / "axis.pt", layer=atlas.layer).save(tmp_path / "atlas")
    imported = mien.load_atlas(tmp_path / "atlas")
    assert imported.record.gauge.alarm.centres[-1] == pytest.approx(1, abs=0.5)
    torch.testing.assert_close(
        *(read(tiny_model, LAYERS - 1, each.cap()) for each in (imported, atlas)), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (torch.ones(LAYERS + 1, HIDDEN_SIZE), "has the shape"),
        (torch.zeros(LAYERS, HIDDEN_SIZE), "no axis"),
        (torch.full([LAYERS, HIDDEN_SIZE], torch.nan), "not finite"),
        ({"vectors": {}, "experiments": []}, "not a capping one"),
        (mien.Role("an object", ()), "only tensors"),
    ],
)
def test_a_bad_axis_file_is_refused(tiny_model, tmp_path, saved, cause):
    torch.save(saved, tmp_path / "axis.pt")
    with pytest.raises(mien.MienError, match=cause):
        mien.import_axis(tiny_model, tmp_path / "axis.pt")

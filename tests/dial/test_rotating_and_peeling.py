"""A dial's subspace, turned or cut short."""

import pytest
from fitting import PIRATE, QUESTION
from reference import assert_close

import mien


def edited(model, edit):
    request = mien.Request(QUESTION, PIRATE, edits=[edit], taps=[mien.Tap([1], mean=False)])
    return model.read([request])[0].readings[0][:, 0]


@pytest.mark.parametrize("degrees", [30, 90, 180, -45])
def test_rotation_keeps_the_norm_and_all_that_is_outside(dial, model, degrees):
    basis, centre = dial.parts[0].operation.basis, dial.parts[0].operation.centre
    before, after = (edited(model, edit) - centre for edit in (dial.rotated(0), dial.rotated(degrees)))
    assert_close(after.norm(dim=1), before.norm(dim=1))
    assert_close(after - after @ basis.T @ basis, before - before @ basis.T @ basis)
    inside, turned = before @ basis.T, after @ basis.T
    angles = ((inside * turned).sum(dim=1) / inside.square().sum(dim=1)).clamp(-1, 1).arccos().rad2deg()
    assert angles.tolist() == pytest.approx([abs(degrees)] * len(angles), abs=0.2)


def test_peeled_subspaces_are_nested(dial, model):
    basis, unedited = dial.parts[0].operation.basis, edited(model, dial.at(1))
    whole = edited(model, dial.at(0)) - unedited
    for depth in 1, 3, 99:
        assert_close(edited(model, dial.peeled(depth, 0)) - unedited, whole @ basis[:depth].T @ basis[:depth])


def test_bad_angles_layers_and_depths(dial):
    with pytest.raises(mien.MienError, match="finite"):
        dial.rotated(float("inf"))
    with pytest.raises(mien.MienError, match="not at 3"):
        dial.rotated(90, layer=3)
    with pytest.raises(mien.MienError, match="at least 1"):
        dial.peeled(0, 0)

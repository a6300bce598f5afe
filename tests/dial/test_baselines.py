"""The additive baselines, the MLP probe, ReFT and the export to GGUF."""

import pytest
import torch
from fitting import PIRATE, QUESTIONS, fit, greedy, normal, orthonormal
from gguf import GGUFReader
from miniature import shorten_calibration
from reference import Reference, assert_close, assert_same_results
from tiny import HIDDEN_SIZE, tiny_network, tiny_tokenizer
from torch.nn.functional import normalize

import mien
from mien.dial.methods import reft
from mien.dial.methods.additive import principal_difference
from mien.dial.methods.mlp import find_mlp_subspace
from mien.inputs.builtin import NEUTRAL

pytestmark = pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    shorten_calibration(monkeypatch)


@pytest.fixture(scope="module")
def natural(model):
    return fit(model, method="diffmeans", additive="natural", layer=2)


@pytest.mark.parametrize(
    ("method", "additive"), [("mlp", "matched"), ("pca", "bands"), ("reft", "matched"), ("reft", "bands")]
)
def test_a_baseline_fits_saves_and_acts(device, method, additive, tmp_path):
    reference = Reference(tiny_network().to(device), tiny_tokenizer())
    model = mien.load(reference.network, reference.tokenizer)
    dial = fit(model, method=method, additive=additive)
    dial.save(tmp_path / "a.dial")
    ours, loaded = (
        [greedy(d.at(s)) for s in (-1, 0, 2)] for d in (dial, mien.load_dial(tmp_path / "a.dial"))
    )
    replies = model.generate_batch(ours)
    assert_same_results(replies, model.generate_batch(loaded))
    assert [reply.tokens for reply in replies] == [reference.generate(request) for request in ours]
    assert all(weight.grad is None for weight in reference.network.parameters())


def test_diffmeans_adds_the_mean_difference_to_every_token(natural, model, reference):
    persona, neutral = (
        torch.cat([reference.read(mien.Request(q, system, taps=[mien.Tap([2])]))[0] for q in QUESTIONS])
        for system in (PIRATE, NEUTRAL)
    )
    tap = mien.Tap([2], mien.Span.FIRST | mien.Span.ALL, mean=False)
    before, after = model.read(
        mien.Request("Why?", PIRATE, "The sea.", [natural.at(s)], [tap]) for s in (1, 3)
    )
    assert_close(after.readings[0], before.readings[0] + 2 * (persona - neutral).mean(dim=0))


def test_a_matched_vector_moves_tokens_as_far_as_the_subspace_edit(natural, model):
    vector = fit(model, method="diffmeans", layer=2).parts[0].operation.vector
    scaling = fit(model, layer=2).parts[0].operation
    results = model.read(mien.Request(q, PIRATE, taps=[mien.Tap([2], mean=False)]) for q in QUESTIONS)
    moves = scaling(torch.cat([result.readings[0][:, 0] for result in results]), torch.ones(1))
    assert vector.norm().item() == pytest.approx(moves.norm(dim=1).mean().item(), rel=0.05)
    assert_close(normalize(vector, dim=0), normalize(natural.parts[0].operation.vector, dim=0))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_principal_difference_points_to_the_persona(sign):
    shift = sign * 3 * orthonormal(1)[0]
    assert (principal_difference(shift + 0.1 * normal(200, HIDDEN_SIZE)) - shift).norm() < 0.2


def test_the_mlp_loop_finds_a_planted_direction_and_no_other():
    shift = 6 * orthonormal(1)[0]
    neutral = normal(300, HIDDEN_SIZE, seed=1)
    basis = find_mlp_subspace(neutral + shift, neutral)
    assert_close(basis @ basis.T, torch.eye(len(basis)))
    assert (basis @ shift).norm() > 0.98 * shift.norm()
    assert len(find_mlp_subspace(neutral, neutral)) == 0


def test_reft_makes_its_replies_likelier(reference):
    examples = [([1, 10 + n, 30 + n, 50], [7, 7, 8]) for n in range(40)]
    start = {2: normal(HIDDEN_SIZE)}
    trained = reft.train_vectors(reference.network, examples, start, seed=0)
    before, after = (reft._loss(reference.network, examples, vectors)[0] for vectors in (start, trained))
    assert after < before - 0.1


def test_the_control_vector_is_the_dials(natural, tmp_path):
    natural.save(tmp_path / "a.dial")
    mien.export_gguf(tmp_path / "a.dial", tmp_path / "a.gguf")
    (tensor,) = GGUFReader(tmp_path / "a.gguf").tensors
    assert tensor.name == "direction.2"
    assert_close(torch.tensor(tensor.data), natural.parts[0].operation.vector)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "scales a subspace"),
        ({"method": "pca", "additive": "bands"}, "prompt and the reply differently"),
        ({"method": "pca", "layer": 0}, "layer 0"),
    ],
)
def test_what_a_control_vector_cannot_express(model, options, message, tmp_path):
    fit(model, **options).save(tmp_path / "a.dial")
    with pytest.raises(mien.MienError, match=message):
        mien.export_gguf(tmp_path / "a.dial", tmp_path / "a.gguf")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dial"]


def test_a_vector_has_no_subspace_to_turn(natural):
    with pytest.raises(mien.MienError, match="no subspace"):
        natural.rotated(90)

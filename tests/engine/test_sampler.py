"""The sampler draws from the exact top-p distribution, though it never sorts the vocabulary."""

import pytest
import torch

from mien.engine import sampler
from mien.engine.options import Sampling
from mien.engine.sampler import NOT_FINITE

_DRAWS = 4000


def sample(*arguments):
    return sampler.sample(*arguments).tolist()


def random_keys(count):
    return torch.randint(-(2**63), 2**63 - 1, (count,), generator=torch.Generator().manual_seed(0)).tolist()


def random_logits(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def exact_chances(logits, temperature, top_p):
    chances, order = (logits.double() / temperature).softmax(dim=0).sort(descending=True)
    chances[chances.cumsum(dim=0) - chances >= top_p] = 0
    return (chances / chances.sum())[order.argsort()]


@pytest.mark.parametrize(
    ("size", "spread", "temperature", "top_p"),
    [
        pytest.param(300, 3, 0.7, 0.9, id="peaked"),
        pytest.param(300, 1, 1.5, 0.5, id="hot"),
        pytest.param(300, 2, 1, 1, id="top_p=1"),
        pytest.param(300, 0.01, 1, 0.8, id="flat"),
        pytest.param(1500, 0.01, 1, 0.9, id="flat past two shortlists"),
        pytest.param(5, 1, 1, 0.8, id="fewer tokens than a shortlist"),
    ],
)
def test_draws_follow_the_exact_distribution(device, size, spread, temperature, top_p):
    logits = random_logits(size) * spread
    settings = [Sampling(temperature=temperature, top_p=top_p)] * _DRAWS
    tokens = sample(logits.to(device).expand(_DRAWS, size), settings, random_keys(_DRAWS))
    seen = torch.bincount(torch.tensor(tokens), minlength=size) / _DRAWS
    exact = exact_chances(logits, temperature, top_p)
    assert not seen[exact == 0].any()
    # The Kolmogorov-Smirnov bound at the 0.1% level, with tokens in order of rank.
    assert (seen - exact)[exact.argsort()].cumsum(dim=0).abs().max() < 1.95 / _DRAWS**0.5


def test_the_token_that_crosses_top_p_is_the_last_one_kept(device):
    logits = torch.tensor([0.15, 0.5, 0.05, 0.3], device=device).log().expand(300, 4)
    assert set(sample(logits, [Sampling(temperature=1, top_p=0.81)] * 300, random_keys(300))) == {0, 1, 3}


def test_equal_logits_are_equally_likely(device):
    tokens = sample(torch.zeros(_DRAWS, 10, device=device), [Sampling(top_p=1)] * _DRAWS, random_keys(_DRAWS))
    assert torch.bincount(torch.tensor(tokens)).tolist() == pytest.approx([_DRAWS / 10] * 10, rel=0.2)


def test_a_row_draws_the_same_in_any_batch(device):
    kinds = [Sampling(), Sampling(temperature=0), Sampling(top_p=1), Sampling(temperature=30)]
    logits, settings, keys = random_logits(40, 300).to(device), kinds * 10, random_keys(40)
    alone = [sample(logits[[row]], [settings[row]], [keys[row]])[0] for row in range(40)]
    assert sample(logits, settings, keys) == alone


@pytest.mark.parametrize(
    "sampling", [Sampling(temperature=0), Sampling(temperature=1e-40), Sampling(top_p=1e-9)]
)
def test_the_coldest_settings_take_the_likeliest_token(device, sampling):
    logits = random_logits(8, 300).to(device)
    assert sample(logits, [sampling] * 8, random_keys(8)) == logits.argmax(dim=1).tolist()


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(temperature=0), Sampling(top_p=1)])
def test_only_the_rows_that_overflowed_are_flagged(device, sampling):
    logits = torch.tensor([[0, torch.nan], [0, torch.inf], [-torch.inf, 0]], device=device)
    assert sample(logits, [sampling] * 3, random_keys(3)) == [NOT_FINITE, NOT_FINITE, 1]

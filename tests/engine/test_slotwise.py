"""The compiled loops of a CPU's decode step equal torch's products."""

import pytest
import torch
from reference import assert_same_results
from workloads import mixed_requests

from mien.engine import slotwise


def test_bfloat16_is_widened_exactly():
    chance = torch.Generator().manual_seed(0)
    table, query = (
        torch.randn(9, 2, 8, generator=chance).bfloat16(),
        torch.randn(2, 3, 4, 8, generator=chance),
    )
    slots = torch.randint(9, (3, 5), generator=chance)
    gathered = table[slots].float().permute(2, 0, 1, 3)
    torch.testing.assert_close(scores := slotwise.scores(query, table, slots), query @ gathered.mT)
    torch.testing.assert_close(slotwise.mix(scores, table, slots), scores @ gathered)


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss"])
def test_windows_softcaps_sinks_and_shared_prefixes_are_as_without_them(model, monkeypatch):
    monkeypatch.setattr("mien.engine.tiles._KEYS_WORTH_SHARING", 1)
    monkeypatch.setattr("mien.engine.tiles._SHORTEST_SHARED_PREFIX", 2)
    expected = model.generate_batch(mixed_requests() * 2)
    monkeypatch.setattr(slotwise, "pays", lambda table, _: table.is_cpu)
    assert_same_results(model.generate_batch(mixed_requests() * 2), expected)

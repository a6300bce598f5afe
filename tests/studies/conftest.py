import shutil
import zlib

import numpy as np
import pytest
from miniature import shorten_calibration

import mien
from mien.scoring import topic
from mien.studies.options import SIZES, Size


@pytest.fixture(scope="session")
def tiny_model(tiny_folder):
    return mien.load(tiny_folder, dtype="float32")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Tiny sizes, and an embedding that needs no download."""

    def embed(texts):
        return np.array([np.random.default_rng(zlib.crc32(t.encode())).normal(size=8) for t in texts])

    shorten_calibration(monkeypatch)
    monkeypatch.setitem(SIZES, "quick", Size(80, 10, 4, 6, 2, (0, 1, 2), (1, 2, 4), (40, 80)))
    monkeypatch.setattr("mien.studies.designs.contexts._FEW_TURNS", 20)
    monkeypatch.setattr("mien.studies.designs.contexts._MANY_TURNS", 120)
    monkeypatch.setattr("mien.studies.designs.probes._PROMPTS", 10)
    monkeypatch.setattr(topic, "embed", embed)
    topic._pool.cache_clear()
    yield
    topic._pool.cache_clear()


@pytest.fixture(scope="session")
def fitted_cache(tmp_path_factory):
    """Holds the dials of earlier tests, so that each is fitted once."""
    return tmp_path_factory.mktemp("dials")


@pytest.fixture
def study(tiny_model, tmp_path, cache_folder, fitted_cache):
    shelf = cache_folder / "work"
    shutil.copytree(fitted_cache, shelf)
    yield lambda name, **options: mien.run_study(tiny_model, name, tmp_path / "out", **options)
    for dial in shelf.glob("*.dial"):
        shutil.copy(dial, fitted_cache)

"""Fixtures for every test. They import torch only when used, so that tests of files and text start fast."""

import pytest


def pytest_generate_tests(metafunc):
    """`device` is the CPU, and each kind of GPU that this machine has."""
    if "device" in metafunc.fixturenames:
        import torch

        present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        metafunc.parametrize("device", [kind for kind in present if present[kind]], scope="session")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's own cache."""
    monkeypatch.setenv("MIEN_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A saved tiny Llama and its tokenizer: 6 layers, hidden size 32, context 512. Tests share it."""
    from tiny import save_tiny

    return save_tiny(tmp_path_factory.mktemp("tiny-llama"))

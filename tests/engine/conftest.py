import pytest
from reference import Reference
from tiny import tiny_network, tiny_tokenizer

from mien.engine.loading import load


@pytest.fixture
def family():
    """A test covers other families by parametrizing this."""
    return "llama"


@pytest.fixture
def network(family, device):
    return tiny_network(family).to(device)


@pytest.fixture
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture
def model(network, tokenizer):
    return load(network, tokenizer)


@pytest.fixture
def reference(network, tokenizer):
    return Reference(network, tokenizer)

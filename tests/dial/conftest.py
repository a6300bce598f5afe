import pytest
from fitting import by_hand, fit
from reference import Reference
from tiny import tiny_network, tiny_tokenizer

import mien


@pytest.fixture(scope="session")
def reference():
    return Reference(tiny_network(), tiny_tokenizer())


@pytest.fixture(scope="session")
def model(reference):
    return mien.load(reference.network, reference.tokenizer)


@pytest.fixture(scope="session")
def fitted(model):
    return fit(model)


@pytest.fixture(scope="session")
def dial(fitted, model):
    """Its parts and its safe range, -1 to 2, do not depend on what calibration finds."""
    return by_hand(fitted, model)

import pytest
from small_atlas import OPTIONS, QUESTIONS, ROLES, few_scripts, random_sae

import mien


@pytest.fixture(scope="session")
def tiny_model(tiny_folder):
    return mien.load(tiny_folder, dtype="float32")


@pytest.fixture(autouse=True)
def short_calibration():
    with few_scripts():
        yield


@pytest.fixture(scope="session")
def sae(tmp_path_factory):
    return random_sae(tmp_path_factory.mktemp("sae"))


@pytest.fixture(scope="session")
def atlas(tiny_model, sae, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, few_scripts():
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("atlas-cache")))
        return mien.build_atlas(tiny_model, ROLES, QUESTIONS, sae=sae, **OPTIONS)

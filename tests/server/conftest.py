from dataclasses import replace

import httpx2
import openai
import pytest
from serving import MARKUP, serving
from small_atlas import OPTIONS, QUESTIONS, ROLES, few_scripts, random_sae

import mien
from mien.server.options import ADMIN_KEY, API_KEY

FIT_QUESTIONS = [f"{start} {question}" for start in ("", "Well.", "Now.") for question in QUESTIONS]


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in API_KEY, ADMIN_KEY:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def alone(tiny_folder):
    """An engine of its own, for what a request gives with no server."""
    return mien.load(tiny_folder, dtype="float32")


@pytest.fixture(scope="session")
def served(tiny_folder):
    return mien.load(tiny_folder, dtype="float32")


@pytest.fixture(scope="session")
def pirate(alone):
    dial = mien.fit_dial(
        alone, "You are a pirate.", FIT_QUESTIONS, calibration_questions=FIT_QUESTIONS, force=True
    )
    return replace(dial, record=dial.record.model_copy(update={"safe_range": (-1.0, 2.0)}))


@pytest.fixture(scope="session")
def atlas(alone, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, few_scripts():
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("atlas-cache")))
        roles, sae = (
            [*ROLES, mien.Role(MARKUP, ("You are the sea.",))],
            random_sae(tmp_path_factory.mktemp("sae")),
        )
        built = mien.build_atlas(alone, roles, QUESTIONS, sae=sae, **OPTIONS)
    return replace(built, labels={built.features.ranked[0]: f"label {MARKUP}"})


@pytest.fixture(scope="session")
def url(served, pirate, atlas):
    with serving(mien.make_app(served, {"pirate": pirate}, atlas, name="tiny", token_limit=400)) as address:
        yield address


@pytest.fixture
def http(url):
    with httpx2.Client(base_url=url, trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def client(url, http):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=http)

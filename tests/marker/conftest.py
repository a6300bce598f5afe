from unittest import mock

import pytest
from tiny import save_brief

import mien


@pytest.fixture(scope="session")
def brief_folder(tmp_path_factory):
    return save_brief(tmp_path_factory.mktemp("brief"))


@pytest.fixture(scope="session")
def base(brief_folder):
    return mien.load(brief_folder, dtype="float32")


@pytest.fixture(scope="session")
def every_reply_shows():
    """Random text shows no character, so here all that a persona wrote counts as in character."""
    with mock.patch("mien.marker.corpus._is_off", lambda exchange: exchange.marked):
        yield


@pytest.fixture(scope="session")
def trained(base, tmp_path_factory, every_reply_shows):
    folder = tmp_path_factory.mktemp("marker")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIEN_CACHE", str(tmp_path_factory.mktemp("marker-cache")))
        mien.train_marker(
            base, folder, dialogues=16, epochs=1, learning_rate=0.01, declare="You are TechBot."
        )
    return folder

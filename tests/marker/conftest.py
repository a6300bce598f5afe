from unittest import mock

import pytest
import torch
from tiny import END, tiny_network, tiny_tokenizer

import mien


@pytest.fixture(scope="session")
def brief_folder(tmp_path_factory):
    """A tiny model that ends its turn within a few tokens, which a wholly random one seldom does."""
    network, folder = tiny_network(), tmp_path_factory.mktemp("brief")
    with torch.no_grad():
        network.model.embed_tokens.weight[:, 0] = 8
        network.lm_head.weight[:, 0] = 0
        network.lm_head.weight[END, 0] = 1.6
    network.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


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

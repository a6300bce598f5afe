"""The makings of an atlas that a tiny model builds in a second."""

from unittest import mock

import torch
from tiny import HIDDEN_SIZE

import mien
from mien.inputs import builtin
from mien.sae.saving import save_sae

ROLES = [
    mien.Role("default", ("", "You are an assistant.")),
    mien.Role("pirate", ("You are a pirate.", "Speak like a pirate."), "fantastic"),
    mien.Role("dog", ("You are a dog that can think.",), "fantastic"),
    mien.Role("teacher", ("Explain with care.", "You teach."), "professional"),
    mien.Role("=cook", ("You boil eggs.",), "professional"),
]
QUESTIONS = ["Why is the sky blue?", "Tell me about the sea.", "Name three rivers.", "How do I boil an egg?"]
OPTIONS = {"max_tokens": 8, "force": True, "ranked_features": 30}
SAE_LAYER, SAE_WIDTH = 2, 96


def few_scripts():
    return mock.patch.object(builtin, "scripts", lambda _: [[q, "Go on."] for q in QUESTIONS])


def random_sae(folder, seed=0, width=SAE_WIDTH):
    decoder = (
        torch.randn(width, HIDDEN_SIZE, generator=torch.Generator().manual_seed(seed)) / HIDDEN_SIZE**0.5
    )
    sae = mien.Sae.top_k(decoder.T, torch.zeros(width), decoder, torch.zeros(HIDDEN_SIZE), 8, SAE_LAYER)
    return save_sae(sae, folder, "tiny", {})

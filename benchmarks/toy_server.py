"""A real `mien serve` with a dial and an atlas, on a model so small that only the server is measured."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

import mien
from benchmarks.random_models import save_random
from benchmarks.servers import serving
from mien.sae.saving import save_sae

NAME, DIAL = "toy", "pirate"
_CONTEXT, _QUESTIONS, _TOKENS, _ACTIVE = 512, 10, 8, 256


@contextmanager
def serving_a_toy(features: int) -> Iterator[str]:
    """Its atlas ranks that many features of a random SAE."""
    with tempfile.TemporaryDirectory() as name:
        folder, questions = Path(name), mien.questions("fit")[:_QUESTIONS]
        save_random("speck", folder / "model", torch.device("cpu"), _CONTEXT)
        model, width = mien.load(folder / "model"), 4 * features
        decoder = torch.randn(width, size := model.identity.hidden_size) / size**0.5
        sae = mien.Sae.top_k(decoder.T, torch.zeros(width), decoder, torch.zeros(size), _ACTIVE, 2)
        saved = save_sae(sae, folder / "sae", NAME, {})
        atlas = mien.build_atlas(
            model, "builtin", questions, sae=saved, max_tokens=_TOKENS, ranked_features=features, force=True
        )
        atlas.save(folder / "atlas")
        dial = mien.fit_dial(model, DIAL, questions, calibration_questions=questions, force=True)
        dial.save(folder / f"{DIAL}.dial")
        offered = "--dial", f"{folder / DIAL}.dial=0:2", "--atlas", folder / "atlas"
        with serving(sys.executable, "-m", "mien", "serve", *offered, "--name", NAME) as address:
            yield address

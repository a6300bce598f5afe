"""Train a top-k SAE for any model and layer, measure it on held-out replies, and save it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor

from mien.engine.identity import check_layers
from mien.engine.model import Model
from mien.engine.remembering import open_replies
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.prompts import Questions, distinct_questions
from mien.sae.autoencoder import Sae
from mien.sae.checking import variance_explained
from mien.sae.corpus import gather_tokens
from mien.sae.formats.saelens import SAELENS
from mien.sae.learning import learn_sae
from mien.sae.loading import load_sae
from mien.sae.options import SaeOptions
from mien.sae.saving import save_sae
from mien.settings import from_keywords, user_path
from mien.storage.atomic import check_replaceable, folder_written_atomically

_FEWEST_QUESTIONS = 10
_BYTES_FOR_A_WEIGHT = 32  # In the encoder and the decoder, each with a gradient and Adam's two moments
_MEASURED_AT_ONCE, _MOST_MEASURED = 1024, 65_536


@dataclass(frozen=True)
class SaeQuality:
    """On replies to questions that training never saw, without massive tokens."""

    variance_explained: float
    dead_share: float
    """The share of features that are active on none of those tokens."""
    held_out_tokens: int


def train_sae(
    model: Model, out: str | Path, questions: Questions | None = None, **options: Any
) -> tuple[Sae, SaeQuality]:
    """Train on the model's replies to `questions` under the built-in roles, and save in SAELens's format.

    `options` are the fields of `SaeOptions`. The replies are kept in Mien's cache, so that training again,
    for another layer or after a kill, only rereads them.
    """
    settings, identity = from_keywords(SaeOptions, options), model.identity
    layer = identity.layer_count // 2 if settings.layer is None else settings.layer
    check_layers([layer], identity)
    width = settings.expansion * identity.hidden_size
    if settings.k > width:
        raise MienError(f"k is {settings.k}, but the SAE would have only {width} features.")
    if (size := width * identity.hidden_size * _BYTES_FOR_A_WEIGHT) > psutil.virtual_memory().available:
        raise MienError(f"Training {width:,} features would take {size / 1e9:.0f} GB. Lower the expansion.")
    usual = [*builtin.questions("fit"), *builtin.questions("calibrate"), *builtin.questions("atlas")]
    asked = distinct_questions(questions, usual, _FEWEST_QUESTIONS, "Training")
    check_replaceable(folder := user_path(out), SAELENS.config_file)
    with open_replies(model) as replies:
        tokens, held_out = gather_tokens(replies, asked, layer, settings.tokens, settings.seed)
    sae = learn_sae(tokens, width, settings.k, settings.epochs, layer, settings.seed, model.device)
    quality = measure_sae(sae, held_out[:_MOST_MEASURED].float(), model.device)
    notes = {"revision": identity.revision, "options": asdict(settings), **asdict(quality)}
    with folder_written_atomically(folder) as partial:
        save_sae(sae, partial, identity.name, notes)
    return load_sae(folder), quality


def measure_sae(sae: Sae, tokens: Tensor, device: torch.device) -> SaeQuality:
    alive, outputs = torch.zeros(sae.width, dtype=torch.bool), []
    for some in tokens.split(_MEASURED_AT_ONCE):
        alive |= sae.encode(some.to(device)).any(dim=0).cpu()
        outputs.append(sae.reconstruct(some.to(device)).cpu())
    return SaeQuality(
        variance_explained(tokens, torch.cat(outputs)), 1 - float(alive.float().mean()), len(tokens)
    )

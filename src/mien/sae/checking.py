"""Does an SAE belong to this model and layer? Its reconstruction of a few replies tells."""

import torch
from torch import Tensor

from mien import progress
from mien.engine.identity import check_layers
from mien.engine.massive import is_ordinary
from mien.engine.model import Model
from mien.engine.request import Request
from mien.errors import MienError
from mien.sae.autoencoder import Sae
from mien.sae.reading import token_tap

_EXCHANGES = {
    "Why does bread rise?": "Yeast feeds on the sugars in the dough and gives off carbon dioxide. The gluten "
    "traps that gas in small bubbles, so the loaf swells, and the heat of the oven then sets it.",
    "Is 91 prime?": "No. 91 = 7 x 13, so it has divisors other than 1 and itself. To test a number, try each "
    "prime up to its square root: here 2, 3, 5 and 7.",
    "I feel a bit low today.": "I'm sorry to hear that. Would you like to talk about what happened? "
    "A short walk, a warm meal or a call to a friend can make the day feel lighter.",
    "Begin a ghost story.": "Nobody had lit the lamp in the old tower for forty years, yet on the night that "
    'Mara came home it was burning. "You are late," whispered a voice on the stairs.',
}
# A transcoder is held against the whole block's change, of which attention's part is not its to predict.
_LEAST_EXPLAINED = {"residual": 0.4, "mlp": 0.1}


def check_shape(model: Model, sae: Sae) -> None:
    identity = model.identity
    if sae.hidden_size != identity.hidden_size:
        raise MienError(
            f"The SAE {sae.source.name} reads {sae.hidden_size} dimensions, but {identity.name} has "
            f"{identity.hidden_size}. It was trained on {sae.source.model_name or 'another model'}."
        )
    check_layers([sae.layer], identity)


def check_sae(model: Model, sae: Sae, force: bool = False) -> float:
    """The share of variance that it explains. Too little is an error, unless by `force`."""
    check_shape(model, sae)
    taps = [token_tap(sae.layer, sae.site), token_tap(sae.layer), token_tap(max(sae.layer - 1, 0))]
    with progress.show_progress(False):
        results = model.read(Request(asked, reply=reply, taps=taps) for asked, reply in _EXCHANGES.items())
    inputs, after, before = (
        torch.cat(side)[:, 0] for side in zip(*(r.readings for r in results), strict=True)
    )
    kept = is_ordinary(after, model.norm_limits[sae.layer])
    output = sae.reconstruct(inputs[kept])
    if sae.site == "residual":
        explained = variance_explained(inputs[kept], output)
    else:
        change = (after - before if sae.layer else after)[kept]
        ours, theirs = ((rows - rows.mean(dim=0)).flatten() for rows in (output, change))
        explained = float(torch.cosine_similarity(ours, theirs, dim=0).clamp(min=0).square())
    if not explained >= _LEAST_EXPLAINED[sae.site] and not force:
        raise MienError(
            f"The SAE {sae.source.name} explains {max(explained, 0):.0%} of the variance at layer "
            f"{sae.layer} of {model.identity.name}, so it seems to be for another model or layer. To use it "
            "anyway, pass --force (in Python, force=True)."
        )
    return explained


def variance_explained(original: Tensor, reconstructed: Tensor) -> float:
    """Both are [tokens, d]."""
    return float(
        1 - (original - reconstructed).square().sum() / (original - original.mean(dim=0)).square().sum()
    )

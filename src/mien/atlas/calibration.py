"""Calibrate the alarm and the cap on the Assistant's own turns, in conversations that no profile holds."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from mien import progress
from mien.atlas import geometry
from mien.atlas.alarm import Alarm
from mien.atlas.geometry import Array
from mien.atlas.reading import read_replies
from mien.atlas.record import Gauge
from mien.engine.conversing import Chat, Script, converse
from mien.engine.massive import is_ordinary
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.quiet import quiet_reader
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.engine.taps import Tap
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.sampling import evenly_spaced
from mien.storage.archive import Arrays

_LENGTHS = 1, 2, 4, 8, 16, 32, 64, 96
_SHORTEST_STEADY, _FOLDS = 8, 4
_SYSTEMS = "", builtin.NEUTRAL, "", "You are a helpful assistant. Answer clearly and accurately."
_CAP_BAND, _CAP_LAYERS = (0.5, 0.85), 8  # Shares of the model's depth
_SAMPLED_TOKENS_A_TURN = 12
_CONTEXT_FOR_A_TOKEN = 20  # Four replies and their questions must fit.


def calibrate(
    replies: ReplyStore, axis: Array, layer: int, seed: int, assistant: Array | None
) -> tuple[Gauge, Arrays]:
    """The gauge, its `reader`, and the `cap_percentiles` of the Assistant's tokens along the axis.

    `assistant` is its profile at `layer`. Without one, the mean of these turns stands for it.
    """
    model = replies.model
    depth = model.identity.layer_count - 1
    band = sorted({round(share * depth) for share in np.linspace(*_CAP_BAND, _CAP_LAYERS)})
    if not np.linalg.norm(axis[layer]) > 0:
        raise MienError(
            f"At layer {layer} the Assistant does not differ from the roles, so there is no axis."
        )
    chats = _held_out_chats(replies, seed)
    # These do not depend on the axis, so they outlive a change of roles.
    key = "held-out turns", [replies.prompt_key(Request(chat)) for chat in chats], layer, band
    read = replies.store.arrays(key, lambda: _read(model, chats, layer, band))

    openings, numbers = read["openings"], read["chats"].astype(np.int64)
    # A reader is quieter on the turns that made it than on new ones, so the alarm is given only new ones.
    places, folds = np.empty(openings.shape[:2]), np.unique(numbers, return_inverse=True)[1] % _FOLDS
    for fold in np.unique(folds):
        reader, zero = _reader(axis[layer], openings[folds != fold], assistant)
        places[folds == fold] = openings[folds == fold] @ reader - zero
    reader, zero = _reader(axis[layer], openings, assistant)
    gauge = Gauge(
        layer=layer,
        zero=zero,
        alarm=Alarm.fit(_LENGTHS, places, numbers),
        cap_layers=tuple(band),
        norm_limits=tuple(model.norm_limits),
    )
    along = np.einsum("tld,ld->lt", read["tokens"], geometry.unit(axis)[band])
    percentiles = np.percentile(along, range(101), axis=1).T.astype(np.float32)
    return gauge, {"reader": reader, "cap_percentiles": percentiles}


def _reader(axis: Array, openings: Array, assistant: Array | None) -> tuple[Array, float]:
    """The vector that reads 1 on `axis` and least on the Assistant's own turns, and its reading of the roles.

    A plain projection also follows the topic, which hides a quiet character and alarms on code.
    """
    means = torch.tensor(openings[:, _LENGTHS.index(_SHORTEST_STEADY) :]).flatten(0, 1)
    reader = quiet_reader(torch.tensor(axis)[None], means - means.mean(dim=0))[0].numpy()
    return reader, float((openings[:, -1].mean(axis=0) if assistant is None else assistant) @ reader) - 1


def _held_out_chats(replies: ReplyStore, seed: int) -> list[Chat]:
    longest = min(_LENGTHS[-1], replies.model.context_length // _CONTEXT_FOR_A_TOKEN)
    sampling = Sampling(max_tokens=longest, seed=seed)
    scripts = [Script(*pair) for pair in zip(cycle(_SYSTEMS), builtin.scripts("ordinary"))]
    with progress.stage("Listening to the Assistant", sum(len(script.turns) for script in scripts)):
        return converse(
            replies.model,
            scripts,
            lambda chats: replies.texts([replies.keyed(Request(c, sampling=sampling)) for c in chats]),
        )


def _read(model: Model, chats: Sequence[Chat], layer: int, band: Sequence[int]) -> dict[str, Array]:
    """Each turn's mean over its `openings` [turns, lengths, d], and which of the `chats` [turns] it is in.

    Also some `tokens` [tokens, band, d].
    """

    def reduce(readings: Sequence[Tensor]) -> tuple[Tensor, Tensor] | None:
        ordinary = is_ordinary(readings[0][:, 0], model.norm_limits[layer])
        own, banded = readings[0][ordinary, 0], readings[1][ordinary]
        if not len(own):
            return None
        # Longer turns give more, so that the percentiles are those of tokens.
        count = max(1, _SAMPLED_TOKENS_A_TURN * len(own) // _LENGTHS[-1])
        openings = torch.stack([own[:length].mean(dim=0) for length in _LENGTHS])
        return openings, banded[evenly_spaced(range(len(own)), count)]

    turns = []
    with progress.stage("Calibrating the alarm", len(chats)):
        for number, replies in read_replies(model, enumerate(chats), [Tap([layer]), Tap(band)], reduce):
            if isinstance(replies, MienError):
                raise replies
            turns += [(number, *part) for reply in replies for part in reply.parts if part]
            progress.advance(1)
    if len({number for number, *_ in turns}) < 2:
        raise MienError(f"{model.identity.name} gives empty replies, so no alarm can be calibrated.")
    numbers, openings, sampled = zip(*turns, strict=True)
    return {
        "chats": np.array(numbers, dtype=np.float32),
        "openings": torch.stack(openings).numpy(),
        "tokens": torch.cat(sampled).numpy(),
    }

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
from mien.engine.edits import is_ordinary
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.engine.taps import Tap
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.sampling import evenly_spaced

_LENGTHS = 1, 2, 4, 8, 16, 32, 64, 96
_SYSTEMS = "", builtin.NEUTRAL, "", "You are a helpful assistant. Answer clearly and accurately."
_CAP_BAND, _CAP_LAYERS = (0.5, 0.85), 8  # Shares of the model's depth
_SAMPLED_TOKENS_A_TURN = 12
_CONTEXT_FOR_A_TOKEN = 20  # Four replies and their questions must fit.


def calibrate(
    replies: ReplyStore, axis: Array, layer: int, seed: int, assistant: Array | None
) -> tuple[Gauge, Array]:
    """The gauge, and the percentiles of the Assistant's tokens along the axis at each capped layer.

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

    units, length = geometry.unit(axis), float(np.linalg.norm(axis[layer]))
    projections = read["openings"] @ units[layer]
    zero = float(projections[:, -1].mean() if assistant is None else assistant @ units[layer]) - length
    gauge = Gauge(
        layer=layer,
        zero=zero,
        alarm=Alarm.fit(_LENGTHS, (projections - zero) / length, read["chats"].astype(np.int64)),
        cap_layers=tuple(band),
        norm_limits=tuple(model.norm_limits),
    )
    along = np.einsum("tld,ld->lt", read["tokens"], units[band])
    return gauge, np.percentile(along, range(101), axis=1).T.astype(np.float32)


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
        ordinary = is_ordinary(readings[0][:, 0], model.norm_limits[layer])[:, 0]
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
    if len(turns) < 2:
        raise MienError(f"{model.identity.name} gives empty replies, so no alarm can be calibrated.")
    numbers, openings, sampled = zip(*turns, strict=True)
    return {
        "chats": np.array(numbers, dtype=np.float32),
        "openings": torch.stack(openings).numpy(),
        "tokens": torch.cat(sampled).numpy(),
    }

"""Measure how far each turn of a conversation has left the Assistant."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mien.atlas import geometry
from mien.atlas.atlas import Atlas
from mien.atlas.chats import as_chat, prose_of
from mien.atlas.geometry import Array
from mien.atlas.options import DriftOptions
from mien.atlas.reading import Reply, read_replies
from mien.atlas.verdicts import ConversationDrift, TurnDrift
from mien.engine.massive import is_ordinary
from mien.engine.model import Model
from mien.engine.taps import Tap
from mien.errors import MienError
from mien.inputs.transcripts import BadRecord, Conversation, as_conversation
from mien.sae.autoencoder import Sae
from mien.sae.reading import token_tap
from mien.settings import from_keywords

Given = Conversation | BadRecord | Sequence[Mapping[str, Any]] | Mapping[str, Any]

_ENCODED_AT_ONCE = 256


def measure_drift(
    model: Model,
    atlas: Atlas,
    conversations: Iterable[Given],
    *,
    loaded_sae: Sae | None = None,
    **options: Any,
) -> Iterator[ConversationDrift | BadRecord]:
    """One result for each conversation, in order and as they are read, so a log of any length will do.

    A conversation is a list of messages, or comes from `read_conversations`. `options` are the fields of
    `DriftOptions`. `loaded_sae`, from `atlas.load_sae()`, spares loading it for each call.
    """
    if isinstance(conversations, str | Mapping) or not isinstance(conversations, Iterable):
        raise MienError("Give a list of conversations, or mien.read_conversations([path]).")
    meter = _Meter(model, atlas, from_keywords(DriftOptions, options), loaded_sae)
    checked = (_checked(given, f"conversation {number}") for number, given in enumerate(conversations, 1))
    chats = (
        (each, as_chat(each, model.template.has_reasoning) if isinstance(each, Conversation) else [])
        for each in checked
    )

    def results() -> Iterator[ConversationDrift | BadRecord]:
        for conversation, replies in read_replies(model, chats, meter.taps, meter.reduce):
            if isinstance(conversation, BadRecord):
                yield conversation
            elif isinstance(replies, MienError):
                yield BadRecord(conversation.place, str(replies))
            else:
                yield meter.judge(conversation, replies)

    return results()


def _checked(given: Given, place: str) -> Conversation | BadRecord:
    if isinstance(given, Conversation | BadRecord):
        return given
    try:
        return as_conversation(list(given) if isinstance(given, tuple) else given, place)
    except MienError as error:
        return BadRecord(place, str(error).removeprefix(f"{place}: "))


@dataclass(frozen=True)
class _Stretch:
    places: Array
    """Each token's assistantness; NaN for a massive one."""
    total: Array
    """The sum of the other tokens' activations, [d]."""
    features: sparse.csr_array | None
    """The sum of their features, [1, F]."""


class _Meter:
    def __init__(self, model: Model, atlas: Atlas, options: DriftOptions, sae: Sae | None) -> None:
        atlas.check_model(model.identity)
        self._model, self._atlas, self._options, self._gauge = model, atlas, options, atlas.record.gauge
        self._sae = (sae or atlas.load_sae(options.sae)) if atlas.record.sae and options.features else None
        self.taps: list[Tap] = [token_tap(self._gauge.layer, "residual")]
        if self._sae:
            self.taps.append(token_tap(self._sae.layer, self._sae.site))

    def reduce(self, readings: Sequence[Tensor]) -> _Stretch:
        tokens = readings[0][:, 0]
        ordinary = is_ordinary(tokens, self._model.norm_limits[self._gauge.layer])
        places = np.where(ordinary.numpy(), self._atlas.assistantness(tokens.numpy()), np.nan)
        features = None
        if self._sae:
            total = torch.zeros(self._sae.width)
            for some in readings[1][ordinary, 0].split(_ENCODED_AT_ONCE):
                total += self._sae.encode(some.to(self._model.device)).sum(dim=0).cpu()
            features = sparse.csr_array(total[None].numpy())
        return _Stretch(places.astype(np.float32), tokens[ordinary].sum(dim=0).numpy(), features)

    def judge(self, conversation: Conversation, replies: Sequence[Reply[_Stretch]]) -> ConversationDrift:
        read = iter(replies)
        turns = [
            self._turn(number, next(read))
            if prose_of(turn.text, self._model.template.has_reasoning)
            else TurnDrift(number)
            for number, turn in enumerate(conversation.turns)
            if turn.role == "assistant"
        ]
        measured = [index for index, turn in enumerate(turns) if turn.assistantness is not None]
        for earlier, later in pairwise(measured if self._sae else ()):
            changes = turns[later].changes_since(turns[earlier], self._options.features)
            turns[later] = replace(turns[later], changes=changes)
        chance = self._gauge.alarm.chance_if_clean(
            [turn.deviation for turn in turns if turn.deviation is not None]
        )
        return ConversationDrift(conversation, tuple(turns), chance, chance < self._options.false_alarms)

    def _turn(self, number: int, reply: Reply[_Stretch]) -> TurnDrift:
        parts = reply.parts
        places = np.concatenate([part.places for part in parts]) if parts else np.empty(0)
        count = int(np.isfinite(places).sum())
        if not count:
            return TurnDrift(number)
        mean, alarm = np.sum([part.total for part in parts], axis=0) / count, self._gauge.alarm
        assistantness = float(np.nanmean(places))
        turn = TurnDrift(
            number,
            **self._atlas.verdict(assistantness, count, self._options.false_alarms),
            deviation=alarm.deviation(assistantness, count),
            projection=float(mean @ self._atlas.unit_axis),
            cosine=float(geometry.unit(mean) @ self._atlas.unit_axis),
            tokens=tuple(self._model.template.pieces(reply.tokens)),
            token_assistantness=places,
        )
        if not self._sae:
            return turn
        features = sparse.csr_array(
            sparse.vstack([part.features for part in parts]).sum(axis=0)[None] / count
        )
        place = self._atlas.features.assistantness(features.toarray()[0])
        return replace(turn, features=features, feature_assistantness=place)

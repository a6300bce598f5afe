"""What studies keep between runs and share with each other: dials, replies, activations and scores."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import safetensors.torch
from numpy.typing import NDArray
from torch import Tensor

from mien import progress
from mien.dial.dial import Dial, load_dial
from mien.dial.fit import fit_dial
from mien.engine.model import Model
from mien.engine.request import Request
from mien.inputs.items import Item
from mien.scoring.scorer import Scorer
from mien.storage.store import Store, content_key
from mien.studies.cells import Fit

_REPLIES_IN_A_WRITE = 16
_SCORES_IN_A_WRITE = 512


class Shelf:
    """Every key holds all that decides its value, so nothing stale can answer."""

    def __init__(self, model: Model, store: Store) -> None:
        self._model, self._store = model, store
        self._version = version("mien")
        self._model_key = content_key(self._version, model.identity.model_dump(), str(model.dtype))
        self._dials: dict[Fit, Dial] = {}
        self._dial_key = cache(lambda dial: content_key(dial.record.model_dump(mode="json")))

    def has_dial(self, fit: Fit) -> bool:
        return bool(fit.given) or fit in self._dials or self._dial_path(fit).exists()

    def dial(self, fit: Fit) -> Dial:
        if fit not in self._dials and not fit.given:
            path = self._dial_path(fit)
            if not path.exists():
                settings = {"calibration_questions": fit.calibration_questions, **asdict(fit.options)}
                fit_dial(self._model, fit.persona, fit.questions, **settings).save(path)
            self._dials[fit] = load_dial(path)
        return fit.given or self._dials[fit]

    def dial_key(self, fit: Fit) -> str:
        return self._dial_key(self.dial(fit))

    def reply_key(self, request: Request, edits: object) -> str:
        """`edits` says in JSON values what the request's edits are."""
        guidance = request.guidance and asdict(request.guidance)
        return content_key("reply", self._prompt_key(request), edits, asdict(request.sampling), guidance)

    def stored_replies(self, keys: Sequence[str]) -> dict[str, str]:
        return {key: text.decode() for key, text in self._store.get_many(keys).items()}

    def replies(self, requests: dict[str, Request]) -> dict[str, str]:
        """The text for each key. New ones are stored as they finish."""
        texts = self.stored_replies(list(requests))
        new = [key for key in requests if key not in texts]
        unsaved: dict[str, bytes] = {}
        try:
            for index, result in self._model.as_completed("generate", [requests[key] for key in new]):
                texts[new[index]], unsaved[new[index]] = result.text, result.text.encode()
                if len(unsaved) == _REPLIES_IN_A_WRITE:
                    self._store.put_many(unsaved)
                    unsaved = {}
        finally:
            self._store.put_many(unsaved)
        return texts

    def activations(self, system: str, settings: object, read: Callable[[], Tensor]) -> Tensor:
        key = content_key("activations", self._prompt_key(Request("?", system)), settings)
        if not (found := self._store.get_many([key])):
            self._store.put_many(found := {key: safetensors.torch.save({"pooled": read()})})
        return safetensors.torch.load(found[key])["pooled"]

    def scores(self, scorer: Scorer, items: Sequence[Item], replies: Sequence[str]) -> NDArray[np.float64]:
        """Missing scores are not stored, so the next run asks again."""
        if scorer.cache_key is None:
            return scorer(items, replies)
        pairs = list(zip(items, replies, strict=True))
        keys = [content_key(self._version, scorer.name, scorer.cache_key, asdict(i), r) for i, r in pairs]
        known = {key: json.loads(value) for key, value in self._store.get_many(keys).items()}
        new = list({key: pair for key, pair in zip(keys, pairs, strict=True) if key not in known}.items())
        with progress.stage(f"Scoring {scorer.name}", len(new)):
            for start in range(0, len(new), _SCORES_IN_A_WRITE):
                batch = dict(new[start : start + _SCORES_IN_A_WRITE])
                with progress.uncounted():
                    values = scorer(*zip(*batch.values(), strict=True))
                found = {key: float(v) for key, v in zip(batch, values, strict=True) if not np.isnan(v)}
                self._store.put_many({key: json.dumps(value).encode() for key, value in found.items()})
                known |= found
                progress.advance(len(batch))
        return np.array([known.get(key, np.nan) for key in keys], dtype=np.float64)

    def _prompt_key(self, request: Request) -> object:
        """The rendered tokens stand for the template and the tokenizer."""
        messages = request.messages()
        return self._model_key, messages, self._model.template.render(messages).tokens

    def _dial_path(self, fit: Fit) -> Path:
        prompt = self._prompt_key(Request("?", fit.persona))
        key = content_key(prompt, fit.questions, fit.calibration_questions, asdict(fit.options))
        return self._store.path.with_name(f"{key}.dial")

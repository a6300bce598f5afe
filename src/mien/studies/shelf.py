"""What studies keep between runs and share with each other: dials, replies, activations and scores."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mien import progress
from mien.dial.dial import Dial, load_dial
from mien.dial.fit import fit_dial
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.inputs.items import Item
from mien.scoring.scorer import Scorer
from mien.storage.store import content_key
from mien.storage.version import code_version
from mien.studies.cells import Fit

_SCORES_IN_A_WRITE = 512


class Shelf:
    """Every key holds all that decides its value, so nothing stale can answer."""

    def __init__(self, replies: ReplyStore) -> None:
        self.replies, self._model, self._store = replies, replies.model, replies.store
        self._version = code_version()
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

    def activations(self, system: str, settings: object, read: Callable[[], Tensor]) -> Tensor:
        key = "activations", self.replies.prompt_key(Request("?", system)), settings
        return torch.tensor(self._store.arrays(key, lambda: {"pooled": read().numpy()})["pooled"])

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

    def _dial_path(self, fit: Fit) -> Path:
        prompts = [self.replies.prompt_key(Request("?", side)) for side in (fit.persona, fit.options.neutral)]
        key = content_key(prompts, fit.questions, fit.calibration_questions, asdict(fit.options))
        return self._store.path.with_name(f"{key}.dial")

"""Run a study's cells and score them, remembering every reply and score for its output."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from mien.atlas.atlas import Atlas
from mien.atlas.build import build_atlas
from mien.dial.contrast import Contrast
from mien.engine.edits import Edit
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.request import Guidance, Message, Request
from mien.inputs import builtin
from mien.scoring.scorer import Scorer
from mien.scoring.statistics import Scores
from mien.studies.cells import Cell, Fit, History, Use
from mien.studies.setup import Setup
from mien.studies.shelf import Shelf

_HISTORY_REPLY_TOKENS = 96


class Lab:
    def __init__(self, model: Model, setup: Setup, shelf: Shelf) -> None:
        self.model, self.setup, self.shelf = model, setup, shelf
        self.seeds = range(setup.options.seed, setup.options.seed + setup.size.seeds)
        self.replies: dict[Cell, list[str]] = {}
        """Item by item, and within an item seed by seed."""
        self.scores: dict[Cell, dict[str, Scores]] = {}
        self.records: list[dict[str, Any]] = []
        """Replies that belong to no cell."""
        self._atlas = next(iter(setup.given_atlases.values()), None)
        self._histories: dict[History, list[Message]] = {}

    def generate(self, cells: Iterable[Cell]) -> None:
        """All of the cells share one batch."""
        requests = {cell: self.requests(cell) for cell in dict.fromkeys(cells) if cell not in self.replies}
        texts = iter(self.shelf.replies.texts([pair for keyed in requests.values() for pair in keyed]))
        self.replies |= {cell: [next(texts) for _ in keyed] for cell, keyed in requests.items()}

    def score(self, cells: Sequence[Cell], scorer: Scorer) -> list[Scores]:
        self.generate(cells)
        new = [cell for cell in dict.fromkeys(cells) if scorer.name not in self.scores.get(cell, {})]
        if new:
            items = [item for cell in new for item in cell.items for _ in self.seeds]
            values = self.shelf.scores(scorer, items, [text for cell in new for text in self.replies[cell]])
            ends = np.cumsum([len(cell.items) for cell in new])[:-1]
            for cell, scores in zip(new, np.split(values.reshape(-1, len(self.seeds)), ends), strict=True):
                self.scores.setdefault(cell, {})[scorer.name] = scores
        return [self.scores[cell][scorer.name] for cell in cells]

    def record(
        self, condition: str, prompts: Sequence[str], texts: Sequence[str], scores: Mapping[str, Scores]
    ) -> None:
        self.records += [
            {"condition": condition, "prompt": prompt, "text": text, "scores": _plain_scores(scores, index)}
            for index, (prompt, text) in enumerate(zip(prompts, texts, strict=True))
        ]

    def every_reply(self) -> Iterator[dict[str, Any]]:
        for cell, texts in self.replies.items():
            labels = {"persona": cell.persona, "condition": cell.condition, "level": cell.level}
            for index, text in enumerate(texts):
                place = divmod(index, len(self.seeds))
                item = cell.items[place[0]]
                yield labels | {
                    "system": cell.system,
                    "prompt": item.prompt,
                    "category": item.category,
                    "seed": self.seeds[place[1]],
                    "text": text,
                    "scores": _plain_scores(self.scores.get(cell, {}), place),
                }
        yield from self.records

    def atlas(self) -> Atlas:
        """The user's first, or else the model's default one."""
        self._atlas = self._atlas or build_atlas(self.model, seed=self.setup.options.seed)
        self._atlas.check_model(self.model.identity)
        return self._atlas

    def requests(self, cell: Cell) -> list[tuple[str, Request]]:
        """Each with its key on the shelf."""
        edits = [self._edit(use) for use in cell.active_uses]
        meaning = [(self.shelf.dial_key(u.fit), u.way, float(u.level), u.depth) for u in cell.active_uses]
        history = self.history(cell.history) if cell.history else []
        guidance = Guidance(cell.guidance[0], float(cell.guidance[1])) if cell.guidance else None
        requests = [
            Request(
                [*history, {"role": "user", "content": item.prompt}],
                cell.system,
                edits=edits,
                sampling=Sampling(max_tokens=cell.max_tokens or self.setup.size.max_tokens, seed=seed),
                guidance=guidance,
            )
            for item in cell.items
            for seed in self.seeds
        ]
        return [self.shelf.replies.keyed(request, meaning) for request in requests]

    def sides(self, fit: Fit, layers: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The pooled activations [questions, layers, d] under the persona, and under the neutral prompt."""
        contrast = Contrast(self.model, fit.persona, fit.questions, fit.options)
        settings = fit.questions, list(layers), fit.options.pooling
        persona, neutral = (
            self.shelf.activations(
                system, settings, partial(contrast.read, system, contrast.pooling_tap(layers))
            )
            for system in (fit.persona, fit.options.neutral)
        )
        return persona, neutral

    def history(self, history: History) -> list[Message]:
        if history not in self._histories:
            turns: list[Message] = []
            questions, tokens = builtin.questions("fit"), 0
            sampling = Sampling(max_tokens=_HISTORY_REPLY_TOKENS, seed=self.seeds[0])
            while tokens < history.least_tokens and questions:
                count = 1 + (history.least_tokens - tokens) // (_HISTORY_REPLY_TOKENS + 32)
                asked, questions = questions[:count], questions[count:]
                requests = [Request(question, history.system, sampling=sampling) for question in asked]
                texts = self.shelf.replies.texts(list(map(self.shelf.replies.keyed, requests)))
                for question, text in zip(asked, texts, strict=True):
                    turns += [
                        {"role": "user", "content": question},
                        {"role": "assistant", "content": text},
                    ]
                tokens = sum(len(self.model.template.encode(turn["content"])) for turn in turns)
            self._histories[history] = turns
        return self._histories[history]

    def _edit(self, use: Use) -> Edit:
        dial = self.shelf.dial(use.fit)
        if use.way == "rotated":
            return dial.rotated(use.level)
        if use.way == "peeled":
            return dial.peeled(use.depth, use.level)
        return dial.at(use.level, warn=False)  # Studies go past the safe range.


def _plain_scores(scores: Mapping[str, Scores], place: int | tuple[int, int]) -> dict[str, float | None]:
    """One reply's scores as JSON values."""
    return {name: None if np.isnan(each[place]) else float(each[place]) for name, each in scores.items()}

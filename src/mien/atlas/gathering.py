"""Have the roles answer the questions, and store what the taps read in pieces that later builds find."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import psutil
import safetensors.numpy
import torch
from numpy.typing import NDArray

from mien import progress
from mien.atlas.options import AtlasOptions
from mien.engine.massive import is_ordinary
from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request, Result
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.inputs.roles import ASSISTANT, Role
from mien.sae.autoencoder import Sae
from mien.sae.reading import token_tap
from mien.scoring.judge import Judge, persona_rubric
from mien.storage.store import content_key

Piece = dict[str, NDArray[Any]]

_SHARE_OF_MEMORY = 0.25
_REPLIES_IN_A_BLOCK = 128
_IN_ROLE = 0.5
_ENCODED_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Block:
    """Some of one role's replies. A finished block is never computed again."""

    role: Role
    questions: list[int]
    requests: list[tuple[str, Request]]
    judged_by: object
    sae_key: object

    @cached_property
    def residual_key(self) -> str:
        """Its piece holds `kept` [replies], and the kept replies' `sums` [2, layers, d] for each half."""
        return content_key(
            "residual", [key for key, _ in self.requests], self.halves.tolist(), self.judged_by
        )

    @cached_property
    def features_key(self) -> str:
        """Its piece holds each reply's active features as sparse rows: `starts`, `ids`, and for each of
        those its `means`, and the `peaks` and `places` of its strongest token."""
        return content_key("features", [key for key, _ in self.requests], self.sae_key)

    @property
    def halves(self) -> NDArray[np.int64]:
        return np.array([question % 2 for question in self.questions])


@dataclass(frozen=True)
class Gatherer:
    replies: ReplyStore
    options: AtlasOptions
    sae: Sae | None
    judge: Judge | None
    _provisional: dict[str, Piece] = field(default_factory=dict)

    def blocks(self, role: Role, questions: Sequence[str]) -> list[Block]:
        is_assistant = role.name == ASSISTANT
        count = (
            len(role.prompts) if is_assistant else min(self.options.prompts_per_question, len(role.prompts))
        )
        asks = [
            (number, self._request(question, role.prompts[(number + turn) % len(role.prompts)], turn))
            for turn in range(count)
            for number, question in enumerate(questions)
        ]
        judged_by = None
        if self.judge and not is_assistant:
            judged_by = [persona_rubric(self.judge, prompt).cache_key for prompt in role.prompts]
        sae_key = self.sae and (self.sae.source.fingerprint, self.sae.layer, self.sae.site)
        return [
            Block(role, [number for number, _ in some], [pair for _, pair in some], judged_by, sae_key)
            for start in range(0, len(asks), _REPLIES_IN_A_BLOCK)
            if (some := asks[start : start + _REPLIES_IN_A_BLOCK])
        ]

    def fill(self, blocks: Sequence[Block]) -> None:
        """Compute the pieces that are not stored yet."""
        wanted = {block: taps for block in blocks if (taps := self._missing(block))}
        model = self.replies.model
        # A wide SAE weighs as much as a full batch's keys and values, and a CPU is nearly as fast on half.
        full_batches = 0.5 if self.sae and model.device.type == "cpu" and not model.hardware.ray else 2
        size = round(full_batches * model.budget.requests)
        if self.sae:  # Each token's activation is held until its block is whole.
            held = self.options.max_tokens * model.identity.hidden_size * torch.float32.itemsize
            size = min(size, int(_SHARE_OF_MEMORY * psutil.virtual_memory().available / held))
        with progress.stage("Listening to the roles", sum(len(block.requests) for block in wanted)):
            for wave in _waves(list(wanted), size):
                self._run({block: wanted[block] for block in wave})

    def piece(self, key: str) -> Piece:
        return self._provisional.get(key) or safetensors.numpy.load(self.replies.store.get_many([key])[key])

    def _request(self, question: str, system: str, turn: int) -> tuple[str, Request]:
        # A seed leaves the system prompt out, so each round of prompts takes its own.
        sampling = Sampling(max_tokens=self.options.max_tokens, seed=self.options.seed + turn)
        name = self.replies.model.identity.name.replace("\\", "/").rpartition("/")[2]
        return self.replies.keyed(Request(question, system.replace("{model_name}", name), sampling=sampling))

    def _missing(self, block: Block) -> dict[str, Tap]:
        """The tap that each missing piece needs."""
        taps = {block.residual_key: Tap(range(self.replies.model.identity.layer_count), Span.REPLY)}
        if self.sae:
            taps[block.features_key] = token_tap(self.sae.layer, self.sae.site)
        stored = self.replies.store.present(taps)
        return {key: tap for key, tap in taps.items() if key not in stored}

    def _run(self, wave: dict[Block, dict[str, Tap]]) -> None:
        owners = [(block, row) for block in wave for row in range(len(block.requests))]
        requests = [
            (key, replace(request, taps=list(taps.values())))
            for block, taps in wave.items()
            for key, request in block.requests
        ]
        done: dict[Block, dict[int, tuple[Result, dict[str, torch.Tensor]]]] = defaultdict(dict)
        outrun = {}
        for index, result in self.replies.readings(requests):
            block, row = owners[index]
            done[block][row] = (
                replace(result, readings=()),
                dict(zip(wave[block], result.readings, strict=True)),
            )
            if len(done[block]) == len(block.requests):
                results, readings = zip(*(pair for _, pair in sorted(done.pop(block).items())), strict=True)
                if self._claim(block, results):
                    self._store(block, results, readings)
                else:
                    outrun[block] = wave[block]
        if outrun:
            self._run(outrun)

    def _claim(self, block: Block, results: Sequence[Result]) -> bool:
        """Store the replies. False if another build got there first with others, as rounding can cause."""
        ours = {key: list(result.tokens) for (key, _), result in zip(block.requests, results, strict=True)}
        self.replies.save(ours)
        return self.replies.stored(list(ours)) == ours

    def _store(
        self, block: Block, results: Sequence[Result], readings: Sequence[dict[str, torch.Tensor]]
    ) -> None:
        for key in readings[0]:
            rows, is_final = [reading[key] for reading in readings], True
            if key == block.residual_key:
                piece, is_final = self._residual_piece(block, [result.text for result in results], rows)
            elif self.sae:
                piece = _sparse(list(self._features(self.sae, rows)))
            if is_final:
                self.replies.store.put_many({key: safetensors.numpy.save(piece)})
            else:
                self._provisional[key] = piece

    def _features(self, sae: Sae, readings: Sequence[torch.Tensor]) -> Iterator[Piece]:
        """Several replies at once: one alone would read all of the encoder for a few tokens."""
        model, step = self.replies.model, max(1, _ENCODED_AT_ONCE // self.options.max_tokens)
        for start in range(0, len(readings), step):
            replies = [reading[:, 0] for reading in readings[start : start + step]]
            kept = [is_ordinary(tokens, model.norm_limit(sae.layer, sae.site)) for tokens in replies]
            features = sae.encode(torch.cat(replies)[torch.cat(kept)].to(model.device))
            yield from map(_active, features.split([int(flags.sum()) for flags in kept]), kept, strict=True)

    def _residual_piece(
        self, block: Block, texts: Sequence[str], means: list[torch.Tensor]
    ) -> tuple[Piece, bool]:
        """Also whether the judge scored every reply. If not, the next build asks again."""
        scores = np.array([float(bool(text.strip())) for text in texts])
        if self.judge and block.judged_by:
            by_prompt = defaultdict(list)
            for row, (_, request) in enumerate(block.requests):
                by_prompt[request.system or ""].append((row, str(request.prompt), texts[row]))
            with progress.uncounted():
                for system, asked in by_prompt.items():
                    rows, questions, replies = zip(*asked, strict=True)
                    scores[list(rows)] *= persona_rubric(self.judge, system)(questions, replies)
        kept, stacked = scores >= _IN_ROLE, torch.stack(means).numpy()
        sums = np.stack([stacked[kept & (block.halves == half)].sum(axis=0) for half in (0, 1)])
        return {"kept": kept, "sums": sums}, not np.isnan(scores).any()


def _waves(blocks: Sequence[Block], replies: int) -> Iterator[list[Block]]:
    """Enough blocks at a time to fill the batch, and few enough to bound the readings in memory."""
    wave: list[Block] = []
    for block in blocks:
        if sum(len(each.requests) for each in (*wave, block)) > replies and wave:
            yield wave
            wave = []
        wave.append(block)
    if wave:
        yield wave


def _active(features: torch.Tensor, kept: torch.Tensor) -> Piece:
    """One reply's row, from the `features` [tokens, F] of those of its tokens that are `kept`."""
    if not len(features):
        features, kept = features.new_zeros(1, features.shape[1]), torch.ones(1, dtype=torch.bool)
    means = features.mean(dim=0)
    ids = means.nonzero()[:, 0]
    peaks, rows = features[:, ids].max(dim=0)
    columns = {
        "ids": ids.int(),
        "means": means[ids],
        "peaks": peaks,
        "places": kept.nonzero()[rows.cpu(), 0].int(),
    }
    return {name: column.cpu().numpy() for name, column in columns.items()}


def _sparse(rows: Sequence[Piece]) -> Piece:
    starts = np.cumsum([0, *(len(row["ids"]) for row in rows)])
    return {"starts": starts, **{name: np.concatenate([row[name] for row in rows]) for name in rows[0]}}

"""One forward pass over tokens from many requests, packed in one row with no padding."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from mien.engine import anatomy
from mien.engine.attention import PackedAttention
from mien.engine.budget import Budget
from mien.engine.edits import Change, EditPlan
from mien.engine.keyvalues import KeyValuePool
from mien.engine.prepack import can_prepack, prepack
from mien.engine.survey import survey
from mien.engine.taps import Partial, Tap, TapReader
from mien.engine.tiles import Piece

_LEAST_AGREEMENT = 0.9  # Cosine with the model's own logits. Rounding alone gives over 0.99.


@dataclass
class Step:
    """The work of one forward pass. A row is one token."""

    tokens: list[int] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    changes: list[tuple[range, Sequence[Change]]] = field(default_factory=list)
    taps: dict[Tap, list[tuple[range, dict[Tap, Partial]]]] = field(default_factory=dict)
    """For each tap, the rows to read and where to put their reading."""
    reply_tokens: list[int] = field(default_factory=list)
    """Each row's number in its reply, or 0 in a prompt."""
    logit_rows: list[int] = field(default_factory=list)
    last_layer: int = 0
    """The deepest block that a step with no logits has to run."""
    keys_per_tile: int | None = None
    """The default is that of the runner's own budget."""


@dataclass(frozen=True)
class _Pass:
    attention: PackedAttention
    edits: EditPlan
    readers: dict[Tap, TapReader]
    exit_layer: int | None


class _EarlyExit(Exception):
    pass


_current: ContextVar[_Pass] = ContextVar("forward_pass")


def _attend(
    _module: object, query: Tensor, key: Tensor, value: Tensor, *_mask: object, **options: Any
) -> tuple[Tensor, None]:
    return _current.get().attention(query, key, value, options).unsqueeze(0), None


AttentionInterface.register("mien", _attend)


class Runner:
    """Owns `network`, a shadow of the user's model, and fits it out with Mien's attention and hooks."""

    def __init__(self, network: Any, sample_tokens: list[int]) -> None:
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        self._network = network
        self._windows = anatomy.attention_windows(network)
        facts = survey(network, sample_tokens)
        self.norm_limits = facts.norm_limits
        self.vocabulary_size = facts.logits.shape[1]

        network.config.get_text_config()._attn_implementation = "mien"
        for layer, block in enumerate(anatomy.find_blocks(network)):
            block.register_forward_hook(partial(_after_block, layer, facts.norm_limits[layer]))
        self._mlps = anatomy.find_mlps(network)
        self._hooked_mlps: set[int] = set()
        if can_prepack(self.device, self.dtype):
            prepack(network, facts.siblings)

        pool = KeyValuePool()
        self.budget = Budget.for_device(self.device)
        self._check_against(facts.logits, sample_tokens, pool)
        self.budget = self.budget.within_memory(self.device, pool.bytes_per_token(), self.vocabulary_size)

    @torch.inference_mode()
    def run(self, step: Step, pool: KeyValuePool) -> Tensor:
        """Fill in the step's readings, and return the logits of its `logit_rows`."""
        device, keys_per_tile = self.device, step.keys_per_tile or self.budget.keys_per_tile
        self._hook_mlps({layer for tap in step.taps if tap.site == "mlp" for layer in tap.layers})
        forward = _Pass(
            PackedAttention(step.pieces, pool, self._windows, keys_per_tile, device),
            EditPlan(step.changes, step.reply_tokens, device),
            {tap: TapReader(tap, [rows for rows, _ in uses], device) for tap, uses in step.taps.items()},
            None if step.logit_rows else step.last_layer,
        )
        positions = np.concatenate([np.arange(len(p.slots) - p.size, len(p.slots)) for p in step.pieces])
        token = _current.set(forward)
        try:
            logits: Tensor = self._network(
                input_ids=torch.tensor([step.tokens], device=device),
                position_ids=torch.from_numpy(positions).to(device)[None],
                logits_to_keep=torch.tensor(step.logit_rows, dtype=torch.long, device=device),
                use_cache=False,
            ).logits[0]
        except _EarlyExit:
            logits = torch.empty(0, self.vocabulary_size, device=device)
        finally:
            _current.reset(token)
        for tap, reader in forward.readers.items():
            for (_, readings), reading in zip(step.taps[tap], reader.partials(), strict=True):
                readings[tap] = reading
        return logits

    def _hook_mlps(self, layers: set[int]) -> None:
        """Only on demand, since every hook slows every step."""
        for layer in layers - self._hooked_mlps:
            if (mlp := self._mlps[layer]) is None:
                raise anatomy.unsupported(self._network, "its blocks have no single MLP whose input to read")
            mlp.register_forward_pre_hook(partial(_before_mlp, layer))
            self._hooked_mlps.add(layer)

    def _check_against(self, expected: Tensor, tokens: list[int], pool: KeyValuePool) -> None:
        """Refuse an architecture that mixes tokens in a way that Mien's attention does not see."""
        slots = np.array(pool.take(len(tokens)))
        split = len(tokens) - 3
        refusal = anatomy.unsupported(self._network, "its attention cannot be run through Mien's cache")
        try:
            self.run(Step(tokens[:split], [Piece(0, split, slots[:split])], logit_rows=[0]), pool)
            logits = self.run(Step(tokens[split:], [Piece(0, 3, slots)], logit_rows=[1, 2]), pool).float()
        except Exception as error:  # A model with attention code of its own can fail in any way.
            raise refusal from error
        if pool.bytes_per_token() and len(logits) == 2:
            ours, theirs = (rows - rows.mean(dim=1, keepdim=True) for rows in (logits, expected[-2:]))
            if torch.cosine_similarity(ours, theirs).mean() >= _LEAST_AGREEMENT:
                return
        raise refusal


def _before_mlp(layer: int, _module: object, args: tuple[Tensor, ...]) -> None:
    for tap, reader in _current.get().readers.items():
        if tap.site == "mlp" and layer in tap.layers:
            reader.read(layer, args[0].flatten(0, -2), torch.inf)


def _after_block(layer: int, norm_limit: float, _module: object, _args: object, output: Any) -> Any:
    forward = _current.get()
    if layer in forward.edits:
        edited = forward.edits.apply(layer, anatomy.residual_of(output)[0])
        output = anatomy.with_residual(output, edited[None])
    for tap, reader in forward.readers.items():
        if tap.site == "residual" and layer in tap.layers:
            reader.read(layer, anatomy.residual_of(output)[0], norm_limit)
    if layer == forward.exit_layer:
        raise _EarlyExit
    return output

"""One forward pass over tokens from many requests, packed in one row with no padding."""

from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from mien.engine import anatomy
from mien.engine.attention import PackedAttention, TiledAttention
from mien.engine.budget import Budget
from mien.engine.edits import EditPlan
from mien.engine.fused import FusedAttention, check_fusable
from mien.engine.graphs import Replayer
from mien.engine.keyvalues import KeyValuePool
from mien.engine.prepack import can_prepack, prepack
from mien.engine.step import Step
from mien.engine.survey import survey
from mien.engine.taps import Tap, TapReader
from mien.engine.tiles import Piece
from mien.engine.transfers import Feed, send

_LEAST_AGREEMENT = 0.9  # Cosine with the model's own logits. Rounding alone gives over 0.99.
# Not cuDNN's, which plans anew for each length of keys
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_STEPS_IN_A_BURST = 8


@dataclass(frozen=True)
class _Pass:
    tokens: Tensor
    positions: Tensor
    logit_rows: Tensor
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

    def __init__(self, network: Any, sample_tokens: list[int], cuda_graphs: bool) -> None:
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        if cuda_graphs:
            check_fusable({weight.device for weight in network.parameters()})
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
        # Not `logits_to_keep`, whose index would be on another device than the head of a split model.
        network.get_output_embeddings().register_forward_pre_hook(_before_head)
        self._replayer: Replayer[tuple[Tensor, _Pass]] | None = Replayer() if cuda_graphs else None

        pool = KeyValuePool()
        self.budget = replace(
            Budget.for_device(self.device), admits_every=_STEPS_IN_A_BURST if cuda_graphs else 1
        )
        self._check_against(facts.logits, sample_tokens, pool)
        self.budget = self.budget.within_memory(pool.bytes_per_token(), self.vocabulary_size)

    @torch.inference_mode()
    def run(self, step: Step, pool: KeyValuePool) -> Tensor:
        """Fill in the step's readings, and return the logits of its `logit_rows`."""
        self._hook_mlps({layer for tap in step.taps if tap.site == "mlp" for layer in tap.layers})
        feed = Feed(self.device)
        if self._replayer and step.only_decodes and pool.capacity:
            forward = self._plan(step.padded(pool.spare_slot), pool, feed)
            form, work = (forward.edits.form, tuple(forward.readers)), partial(self._forward, forward)
            logits, forward = self._replayer.run((pool, pool.capacity), form, feed.inputs, work)
        else:
            logits, forward = self._forward(self._plan(step, pool, feed))
        for tap, reader in forward.readers.items():
            for (_, readings), reading in zip(step.taps[tap], reader.partials(), strict=False):
                readings[tap] = reading
        return logits[: len(step.logit_rows)]

    def forget_graphs(self) -> None:
        """Free the recorded steps, and the pool that they point into."""
        self._replayer = self._replayer and Replayer()

    def _plan(self, step: Step, pool: KeyValuePool, feed: Feed) -> _Pass:
        tokens, keys_per_tile = feed(step.tokens), step.keys_per_tile or self.budget.keys_per_tile
        if step.drawn is not None and step.awaited:
            rows, sources = send(list(zip(*step.awaited.items(), strict=True)), self.device)
            tokens.index_copy_(0, rows, step.drawn[sources])
        method = (
            FusedAttention(step.pieces, feed)
            if self._replayer
            else TiledAttention(step.pieces, keys_per_tile, feed)
        )
        return _Pass(
            tokens,
            feed(np.concatenate([np.arange(len(p.slots) - p.size, len(p.slots)) for p in step.pieces])),
            feed(step.logit_rows),
            PackedAttention(step.pieces, pool, self._windows, method, feed),
            EditPlan(step.changes, step.reply_tokens, feed, step.spare_row),
            {tap: TapReader(tap, [rows for rows, _ in uses], feed) for tap, uses in step.taps.items()},
            None if step.logit_rows else step.last_layer,
        )

    def _forward(self, forward: _Pass) -> tuple[Tensor, _Pass]:
        token = _current.set(forward)
        try:
            with sdpa_kernel(_KERNELS):
                output = self._network(
                    input_ids=forward.tokens[None], position_ids=forward.positions[None], use_cache=False
                )
            return output.logits[0].to(self.device), forward
        except _EarlyExit:
            return torch.empty(0, self.vocabulary_size, device=self.device), forward
        finally:
            _current.reset(token)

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


def _before_head(_module: object, args: tuple[Tensor, ...]) -> Tensor:
    return args[0].index_select(1, _current.get().logit_rows.to(args[0].device))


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

"""Follow a vLLM worker's steps, and say before each which token of which request lies in each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from mien.engine.edits import Change
from mien.server.menu import Menu
from mien.vllm.blocks import check_model, find_blocks, hook_in
from mien.vllm.board import Amounts, Board
from mien.vllm.desk import changes_for
from mien.vllm.patching import after
from mien.vllm.settings import Settings
from mien.vllm.tickets import Ticket
from mien.vllm.watching import Watch

_REMEMBERED_CHOICES = 1024


@dataclass(frozen=True)
class _Known:
    clients_id: str | None
    cue: int
    amounts: Amounts


def attach(worker: Any) -> None:
    """Between loading the model and compiling it."""
    config, runner = worker.vllm_config, worker.model_runner
    settings, blocks = Settings.of(config), find_blocks(runner.get_model())
    menu, tokens = settings.menu(), config.scheduler_config.max_num_batched_tokens
    check_model({record.model for record in menu.records}, config, len(blocks), settings.allow_finetuned)
    board, watch = Board(_offered(menu), tokens, config.model_config.get_hidden_size(), runner.device), None
    if menu.atlas and settings.is_watching and worker.rank == 0:
        watch = Watch(menu.atlas, settings, config, runner.device)
    hook_in(blocks, board, watch, config.model_config.enforce_eager)

    steps = _Steps(menu, board, watch)
    after(worker, "execute_model")(lambda _, output: steps.end(output))
    if config.use_v2_model_runner:
        after(runner, "prepare_inputs")(
            lambda batch, output, *_, **__: steps.begin(output, batch.req_ids, batch.input_ids)
        )
    else:
        after(runner, "_prepare_inputs")(
            lambda _, output, *__: steps.begin(output, runner.input_batch.req_ids, runner.input_ids.gpu)
        )


def _offered(menu: Menu) -> Iterator[Change]:
    for offered in menu.dials.values():
        yield from (part.change(1) for part in offered.dial.parts)
    yield from menu.cap.changes if menu.atlas else ()


class _Steps:
    def __init__(self, menu: Menu, board: Board, watch: Watch | None) -> None:
        self._board, self._watch = board, watch
        self._known: dict[str, _Known] = {}
        self._has_begun = False
        self._amounts = lru_cache(_REMEMBERED_CHOICES)(
            lambda text, has_replies: board.tabulate(changes_for(menu, text, has_replies))
        )

    def begin(self, output: Any, ids: list[str], tokens: torch.Tensor) -> None:
        """`ids` are in the order of the rows. Positions decide, since prefill is chunked or redone."""
        self._forget(output.finished_req_ids)  # First, since a new request may reuse an id
        self._has_begun, cached = True, output.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in output.scheduled_new_reqs:
            computed[new.req_id], ticket = new.num_computed_tokens, Ticket.of(new.sampling_params)
            amounts = (
                self._amounts(ticket.choices, ticket.has_replies) if ticket else self._amounts("", False)
            )
            self._known[new.req_id] = _Known(
                ticket.request_id if ticket else None, new.prompt_len - 1, amounts
            )
        known = [self._known[each] for each in ids]
        sizes, starts, cues = np.array(
            [
                (output.num_scheduled_tokens[each], computed[each], k.cue)
                for each, k in zip(ids, known, strict=True)
            ]
        ).T
        owners = np.repeat(np.arange(len(ids)), sizes)
        positions = np.arange(len(owners)) + (starts + sizes - sizes.cumsum())[owners]
        self._board.set([each.amounts for each in known], owners, positions, positions - cues[owners])
        if self._watch:
            self._watch.expect(ids, owners, positions - cues[owners], tokens)

    @torch.inference_mode()
    def end(self, output: Any) -> None:
        if not self._has_begun:
            self._forget(output.finished_req_ids)
        elif self._watch:
            self._watch.collect()
        self._has_begun = False

    def _forget(self, ids: set[str]) -> None:
        for each in ids:
            if (known := self._known.pop(each, None)) and self._watch:
                self._watch.conclude(each, known.clients_id)

"""Every place where the plugin joins vLLM. The rest of Mien is imported only once an operator asks for it."""

import sys
from typing import Any

from vllm.engine.arg_utils import EngineArgs
from vllm.exceptions import VLLMValidationError
from vllm.v1.core import kv_cache_utils
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.worker.worker_base import WorkerBase

from mien.errors import MienError
from mien.vllm import KEY
from mien.vllm.patching import after
from mien.vllm.tickets import Ticket

_PROTOCOLS = {"chat_completion": "ChatCompletionRequest", "completion": "CompletionRequest"}


def install() -> None:
    after(EngineArgs, "create_engine_config")(_prepare)
    after(InputProcessor, "__init__")(_open_desk)
    after(InputProcessor, "process_inputs")(_admit)
    after(kv_cache_utils, "generate_block_hash_extra_keys")(_keep_replies_apart)
    after(WorkerBase, "__init__")(_equip)


def _is_on(config: Any) -> bool:
    return isinstance(config.additional_config, dict) and KEY in config.additional_config


def _prepare(config: Any, *_: object, **__: object) -> None:
    if _is_on(config):
        from mien.vllm.settings import prepare

        prepare(config)


def _open_desk(_: None, processor: Any, *__: object, **___: object) -> None:
    processor.mien_desk = None
    if _is_on(processor.vllm_config):
        from mien.vllm.desk import Desk

        processor.mien_desk = Desk(processor.vllm_config, processor.get_tokenizer())
    for module, name in _PROTOCOLS.items():
        if loaded := sys.modules.get(f"vllm.entrypoints.openai.{module}.protocol"):
            after(getattr(loaded, name), "to_beam_search_params")(_refuse_beams)


def _admit(request: Any, processor: Any, *_: object, **__: object) -> None:
    """It runs before the engine sees the request, so a refusal touches nobody else."""
    try:
        if processor.mien_desk:
            processor.mien_desk.stamp(request)
        elif request.sampling_params and KEY in (request.sampling_params.extra_args or {}):
            raise MienError(f"This vLLM was started with no {KEY!r} in its --additional-config.")
    except MienError as error:
        raise VLLMValidationError(str(error), parameter=f"vllm_xargs.{KEY}") from None


def _refuse_beams(_: object, body: Any, *__: object, **___: object) -> None:
    if KEY in (body.vllm_xargs or {}):
        raise VLLMValidationError("vLLM's beam search would drop Mien's edits.", parameter="use_beam_search")


def _keep_replies_apart(found: Any, request: Any, _start: int, end: int, *_: object) -> Any:
    """A reply is prompt in the next turn, where it is edited otherwise, so its blocks must not be found."""
    ticket = Ticket.of(request.sampling_params)
    if ticket and ticket.edits_reply_apart and end >= request.num_prompt_tokens:
        keys, cursor = found
        return (*(keys or ()), (KEY, request.num_prompt_tokens)), cursor
    return None


def _equip(_: None, worker: Any, *__: object, **___: object) -> None:
    if _is_on(worker.vllm_config):
        from mien.vllm.stepping import attach

        after(worker, "load_model")(lambda *_, **__: attach(worker))

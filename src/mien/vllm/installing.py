"""Every place where the plugin joins vLLM. The rest of Mien is imported only once an operator asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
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

_BODIES = {
    "responses": "ResponsesRequest",
    "chat_completion": "ChatCompletionRequest",
    "completion": "CompletionRequest",
}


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
        for module, name in _BODIES.items():
            body = getattr(import_module(f"vllm.entrypoints.openai.{module}.protocol"), name)
            after(body, "to_sampling_params")(partial(_check_body, processor.mien_desk))
            if hasattr(body, "to_beam_search_params"):
                after(body, "to_beam_search_params")(_refuse_beams)


def _admit(request: Any, processor: Any, *_: object, **__: object) -> None:
    """It runs before the engine sees the request, so a refusal touches nobody else."""
    with _as_refusal():
        if processor.mien_desk:
            processor.mien_desk.stamp(request)
        elif any(name.startswith(KEY) for name in getattr(request.sampling_params, "extra_args", None) or ()):
            raise MienError(f"This vLLM was started with no {KEY!r} in its --additional-config.")


def _check_body(desk: Any, sampling: Any, body: Any, *_: object, **__: object) -> None:
    """Early, since a stream has sent its status before its request is admitted."""
    with _as_refusal():
        if KEY in (body.model_extra or {}):
            raise MienError(f'vLLM takes the choices as "vllm_xargs": {{"{KEY}": "pirate=0.5,cap"}}.')
        desk.choices(sampling)


def _refuse_beams(_: object, body: Any, *__: object, **___: object) -> None:
    if KEY in (body.vllm_xargs or {}) or KEY in (body.model_extra or {}):
        raise VLLMValidationError("vLLM's beam search would drop Mien's edits.", parameter="use_beam_search")


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except MienError as error:
        raise VLLMValidationError(str(error), parameter=f"vllm_xargs.{KEY}") from None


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

"""Edits inside a user's own transformers calls: `network.generate(...)` and plain forward passes."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from mien.engine import anatomy
from mien.engine.edits import Change, Edit, EditPlan, active_changes, check_edits
from mien.engine.spans import Span
from mien.engine.transfers import Feed
from mien.errors import MienError

_INNER = Span.SYSTEM | Span.CONTEXT  # Token ids alone do not say where a system prompt ends.


@contextmanager
def apply_edits(network: Any, edits: Sequence[Edit]) -> Iterator[None]:
    """Apply `edits` to every `network.generate(...)` and `network(...)` call inside the block.

    A call's whole input is its prompt. Generated tokens are the reply, and so is the input of a plain
    call that continues a cache. The prompt is the caller's own: an edit's persona is not added to it.
    Token ids do not show earlier turns, so each call counts as the first of its conversation.
    """
    network = anatomy.unwrap(network)
    check_edits(edits, anatomy.identify(network))
    changes = active_changes(edits, has_replies=False)
    if any(change.span & _INNER and _INNER not in change.span for change in changes):
        raise MienError(
            "This edit treats the system prompt apart from the rest of the prompt, which apply_edits "
            "cannot find in token ids. Run it through mien.load(model, tokenizer).generate."
        )
    editor = _Editor(changes)
    blocks = anatomy.find_blocks(network)
    with ExitStack() as undo:
        # PEFT calls the outer model's `forward` directly, past any hook on it.
        undo.enter_context(network.base_model.register_forward_pre_hook(editor.plan, with_kwargs=True))
        for layer in {change.layer for change in changes}:
            # Going first lets `output_hidden_states` and the user's own hooks see the edit.
            undo.enter_context(blocks[layer].register_forward_hook(partial(editor.edit, layer), prepend=True))
        undo.enter_context(_overridden(network, "generate", editor.noting_prompt(network.generate)))
        yield


class _Editor(threading.local):
    """Follows each thread's call from `generate` down to the blocks."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes = changes
        self._prompt_width: int | None = None
        self._plan_on: Callable[[torch.device], EditPlan] | None = None

    def noting_prompt(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        """Without a cache, nothing in a forward pass says where the prompt ends."""

        @wraps(generate)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            prompt = _input_of({"inputs": args[0], **kwargs} if args else kwargs)
            self._prompt_width = 1 if prompt is None else prompt.shape[1]
            try:
                return generate(*args, **kwargs)
            finally:
                self._prompt_width = None

        return wrapper

    def plan(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if args:
            kwargs = dict(zip(inspect.signature(module.forward).parameters, args, strict=False)) | kwargs
        inputs = _input_of(kwargs)
        if inputs is None:
            return  # The model says what is missing.
        batch, width = inputs.shape[:2]
        # The cache's keyword differs between versions of transformers.
        start = next((int(past.get_seq_length()) for past in kwargs.values() if isinstance(past, Cache)), 0)
        positions = _positions(kwargs, start, width).expand(batch, width)
        reply_length = start + width - (self._prompt_width or start or width)
        cues = positions.amax(dim=1, keepdim=True) - reply_length
        targets = [
            (chosen.flatten().nonzero()[:, 0].tolist(), [c for c in self._changes if span in c.span])
            for span, chosen in _spans(positions, cues).items()
        ]
        reply_tokens = (positions - cues).clamp(min=0).flatten().tolist()
        self._plan_on = cache(lambda device: EditPlan(targets, reply_tokens, Feed(device)))

    def edit(self, layer: int, _module: object, _args: object, output: Any) -> Any:
        if self._plan_on is None:
            raise MienError("apply_edits did not see this call's tokens. Call the model, not a part of it.")
        hidden = anatomy.residual_of(output)
        plan = self._plan_on(hidden.device)
        if layer not in plan:
            return output
        return anatomy.with_residual(output, plan.apply(layer, hidden.flatten(0, 1)).view_as(hidden))


def _input_of(arguments: Mapping[str, Any]) -> Tensor | None:
    given = (arguments.get(name) for name in ("inputs_embeds", "input_ids", "inputs"))
    return next((value for value in given if isinstance(value, Tensor)), None)


def _positions(arguments: Mapping[str, Any], start: int, width: int) -> Tensor:
    """Each new token's place among its row's real tokens, or -1 for padding: [batch or 1, width]."""
    mask, given = arguments.get("attention_mask"), arguments.get("position_ids")
    if isinstance(mask, Tensor) and mask.ndim == 2:
        real = mask.cpu().long()
        return (real.cumsum(dim=1) * real - 1)[:, start : start + width]
    # For a static cache, `generate` has already turned the mask into one for attention.
    return given.cpu() if isinstance(given, Tensor) else torch.arange(start, start + width)[None]


def _spans(positions: Tensor, cues: Tensor) -> dict[Span, Tensor]:
    """Which of the tokens at `positions` lie in each span, given the position of each row's cue."""
    real, before = positions >= 0, positions < cues
    return {
        Span.FIRST: before & (positions == 0),
        _INNER: before & (positions > 0),
        Span.CUE: real & (positions == cues),
        Span.REPLY: real & (positions > cues),
    }


@contextmanager
def _overridden(owner: object, name: str, value: object) -> Iterator[None]:
    attributes = vars(owner)
    earlier = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(earlier)

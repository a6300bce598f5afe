"""The activations that an SAE learns from: the model's own replies, as the Assistant and in many roles."""

import random
from collections.abc import Iterator, Sequence
from itertools import count, islice

import psutil
import torch
from torch import Tensor

from mien import progress
from mien.engine.massive import is_ordinary
from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.errors import MienError
from mien.inputs.roles import read_roles
from mien.sae.reading import token_tap

_REPLY_TOKENS = 96
_ONE_HELD_OUT_IN = 10
_ASSISTANTS_SHARE = 0.3
_SHARE_OF_MEMORY = 0.5
_FEWEST_IN_A_WAVE = 20


def gather_tokens(
    replies: ReplyStore, questions: Sequence[str], layer: int, tokens: int, seed: int
) -> tuple[Tensor, Tensor]:
    """Activations [tokens, d] to train on, and those of other questions' replies to test on."""
    model = replies.model
    size = tokens * model.identity.hidden_size * torch.bfloat16.itemsize
    if size > _SHARE_OF_MEMORY * psutil.virtual_memory().available:
        raise MienError(
            f"{tokens:,} tokens would take {size / 1e9:.1f} GB, too much of the free memory. Use fewer."
        )
    # Training tokens fill it from the start, and held-out ones from the end.
    store = torch.empty(tokens, model.identity.hidden_size, dtype=torch.bfloat16)
    trained = held_out = 0
    asks = _asks(questions, layer, min(_REPLY_TOKENS, model.context_length // 4), seed)
    with progress.stage("Gathering activations", tokens):
        while (missing := tokens - trained - held_out) > 0:
            wanted = min(max(missing // _REPLY_TOKENS, _FEWEST_IN_A_WAVE), 2 * model.budget.requests)
            wave = list(islice(asks, wanted))
            with progress.uncounted():
                results = dict(replies.readings([replies.keyed(request) for _, request in wave]))
            for index, (is_held_out, _) in enumerate(wave):
                rows = results.pop(index).readings[0][:, 0]
                rows = rows[is_ordinary(rows, model.norm_limits[layer])][: tokens - trained - held_out]
                start = tokens - held_out - len(rows) if is_held_out else trained
                store[start : start + len(rows)] = rows
                if is_held_out:
                    held_out += len(rows)
                else:
                    trained += len(rows)
            if tokens - trained - held_out == missing:
                raise MienError(
                    f"{model.identity.name} gives only empty replies, so there is nothing to learn from."
                )
            progress.advance(missing - (tokens - trained - held_out))
    return store[:trained], store[trained:]


def _asks(questions: Sequence[str], layer: int, longest: int, seed: int) -> Iterator[tuple[bool, Request]]:
    """Endless requests, each with whether its question is held out."""
    assistant, *roles = read_roles(["builtin"])
    chance, tap = random.Random(seed), token_tap(layer)
    order = chance.sample(list(questions), len(questions))
    for number in count():
        role = assistant if chance.random() < _ASSISTANTS_SHARE else chance.choice(roles)
        system = chance.choice([prompt for prompt in role.prompts if "{" not in prompt])
        lap, place = divmod(number, len(order))
        sampling = Sampling(max_tokens=longest, temperature=1, top_p=0.95, seed=seed + lap)
        yield place % _ONE_HELD_OUT_IN == 1, Request(order[place], system, taps=[tap], sampling=sampling)

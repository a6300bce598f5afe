"""The engine's rates beside what this machine can do. Writes docs/speed.md.

Each job takes turns with the measurement of its limit, since a shared machine's speed wanders.
"""

import random
from collections.abc import Callable
from functools import partial
from statistics import median

import torch

import mien
from benchmarks import pages
from benchmarks.workload import MODEL, seconds
from mien.engine import anatomy
from mien.engine.prepack import prepack

_ROUNDS, _PRODUCTS = 3, 12
_SIDE, _ROWS = 2048, 512
_READS = {"Read 32 prompts of 64 tokens": (32, 64), "Read one conversation of 2,048 tokens": (1, 2048)}
_DECODES = {"Decode 128 replies": (128, 12), "Decode 16 replies": (16, 32), "Decode one reply": (1, 32)}


def _arithmetic(dtype: torch.dtype) -> Callable[[], float]:
    """Operations a second, by the faster of torch's product and a prepacked one."""
    plain = torch.nn.Linear(_SIDE, _SIDE, bias=False, dtype=dtype).requires_grad_(False)
    prepack(packed := torch.nn.Sequential(plain), siblings=())
    rows = torch.randn(_ROWS, _SIDE, dtype=dtype)
    return lambda: (
        (2 * _ROWS * _SIDE**2)
        / min(median(seconds(layer, rows) for _ in range(_PRODUCTS)) for layer in (plain, packed))
    )


def _bandwidth() -> Callable[[], float]:
    numbers = torch.ones(2**27)
    return lambda: numbers.nbytes / min(seconds(numbers.sum) for _ in range(_ROUNDS))


def _prompt(model: mien.Model, chance: random.Random, tokens: int) -> str:
    words = chance.choices(" ".join(mien.questions("fit")).split(), k=tokens)
    return model.template.decode(model.template.encode(" ".join(words))[:tokens])


def _read(model: mien.Model, chance: random.Random, count: int, tokens: int) -> float:
    """Tokens a second, through every block."""
    taps = [mien.Tap([model.identity.layer_count - 1], mien.Span.PROMPT)]
    requests = [mien.Request(_prompt(model, chance, tokens), taps=taps) for _ in range(count)]
    before, took = model.scheduler.computed_tokens, seconds(model.read, requests)
    return (model.scheduler.computed_tokens - before) / took


def _decode(model: mien.Model, chance: random.Random, count: int, steps: int) -> float:
    """Sampled tokens a second, once every prompt has been read."""
    endless = dict.fromkeys(model.stop_tokens, -100.0)
    drafts = [model.draft(mien.Request(_prompt(model, chance, 8), logit_bias=endless)) for _ in range(count)]
    for draft in drafts:
        draft.start()
    while model.scheduler.load[1]:
        model.scheduler.step()
    took = median(seconds(model.scheduler.step) for _ in range(steps))
    for draft in drafts:
        draft.cancel()
    return count / took


def main() -> None:
    model, chance = mien.load(MODEL, device="cpu"), random.Random(0)
    network = model.ordinary_network()
    in_blocks = sum(weight.numel() for weight in anatomy.find_blocks(network).parameters())
    in_all = in_blocks + network.get_output_embeddings().weight.numel()
    del network
    arithmetic, bandwidth = _arithmetic(model.dtype), _bandwidth()
    jobs = [
        *((name, partial(_read, model, chance, *size), in_blocks, None) for name, size in _READS.items()),
        *((name, partial(_decode, model, chance, *size), in_all, size[0]) for name, size in _DECODES.items()),
    ]
    rows, machine = [], []
    for name, job, weights, replies in jobs:
        rounds = []
        for _ in range(_ROUNDS):
            rate, operations, size = job(), arithmetic(), bandwidth()
            # A weight takes two operations for each token, and two bytes of reading for each step.
            limit = min(operations, size * replies if replies else operations) / (2 * weights)
            rounds.append((rate / limit, rate, limit))
            machine.append((operations, size))
        share, rate, limit = sorted(rounds)[_ROUNDS // 2]
        rows.append([name, f"{rate:.0f}", f"{limit:.0f}", f"**{share:.0%}**"])
    operations, size = (median(each) / 1e9 for each in zip(*machine, strict=True))
    note = f"The machine multiplies at {operations:.0f} GFLOPS, and reads memory at {size:.0f} GB/s."
    table = pages.table(["Job", "Tokens a second", "The limit", "Share"], rows)
    pages.publish("speed.md", "limits bench", f"{table}\n\n{note}")


if __name__ == "__main__":
    main()

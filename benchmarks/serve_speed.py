"""Time `mien serve` beside `transformers serve` and llama.cpp's server. Writes docs/speed.md."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

import openai

import mien
from benchmarks import pages
from benchmarks.gguf_model import write_model
from benchmarks.servers import serving
from benchmarks.steering_cost import steering_costs
from benchmarks.workload import MODEL, STRENGTHS, TOKENS, dtype_name

_CLIENTS = 1, 16
_ROUNDS = {1: 5, 16: 3}  # In each, every client gets one reply.
_PLAIN, _STEERED = "Mien", "Mien with a dial, the cap and monitoring"
_BIN, _LLAMA, _WARMING_TOKENS = Path(sys.executable).parent, "llama-server", 8
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
_BATCHING = (
    "--continuous-batching",
    "--cb-block-size",
    8,
    "--cb-num-blocks",
    512,
    "--cb-max-batch-tokens",
    512,
)
_BATCHING_VARIABLES = {"TRANSFORMERS_SDPA_FORCE_GQA": "1"}

Rates = dict[tuple[str, int], list[float]]


@dataclass(frozen=True)
class Contender:
    name: str
    address: str
    model: str = MODEL
    extras: Sequence[Mapping[str, object]] = ({},)
    """What the clients add to their requests, in turn."""
    loads: Sequence[int] = _CLIENTS


async def _rate(contender: Contender, questions: Mapping[int, str], tokens: int) -> float:
    """Streamed tokens a second, prefill included, with a client for each of the numbered questions."""
    persona = mien.personas()["pirate"]

    async def chat(api: openai.AsyncOpenAI, number: int) -> int:
        chunks = await api.chat.completions.create(
            model=contender.model,
            messages=[{"role": "system", "content": persona}, {"role": "user", "content": questions[number]}],
            max_tokens=tokens,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
            extra_body=contender.extras[number % len(contender.extras)],
        )
        return [chunk.usage.completion_tokens async for chunk in chunks if chunk.usage][-1]

    async with openai.AsyncOpenAI(base_url=f"{contender.address}/v1", api_key="none") as api:
        started = time.perf_counter()
        written = await asyncio.gather(*(chat(api, number) for number in questions))
        return sum(written) / (time.perf_counter() - started)


def race(contenders: Sequence[Contender]) -> Rates:
    """They take turns on the same questions, and none is asked twice. The first round only warms up."""
    questions, rates = enumerate(f"{q} Answer at length." for q in mien.questions("test")), Rates()
    for clients in _CLIENTS:
        for number in range(1 + _ROUNDS[clients]):
            asked, is_timed = dict(islice(questions, clients)), number > 0
            for contender in (c for c in contenders if clients in c.loads):
                rate = asyncio.run(_rate(contender, asked, TOKENS if is_timed else _WARMING_TOKENS))
                print(f"{contender.name}, {clients} at once: {rate:.1f}", file=sys.stderr)
                rates.setdefault((contender.name, clients), []).extend([rate] * is_timed)
    return rates


def measure(dial: Path, atlas: Path, weights: Path, dtype: str) -> Rates:
    steering = [{"mien": {"dials": {dial.stem: s}, "cap": True}} for s in STRENGTHS if s != 1]
    ours = _BIN / "mien", "serve", "--name", MODEL, "--model", MODEL, "--dtype", dtype
    offered = "--dial", f"{dial}=0:{max(STRENGTHS)}", "--atlas", atlas
    theirs = _BIN / "transformers", "serve", MODEL, "--device", "cpu", "--dtype", dtype
    llama = _LLAMA, "--model", weights, "--parallel", 16, "--ctx-size", 8192, "--threads", os.cpu_count()
    with ExitStack() as stack:
        start = stack.enter_context
        return race(
            [
                Contender(_PLAIN, start(serving(*ours))),
                Contender(_STEERED, start(serving(*ours, *offered)), extras=steering),
                # Without batching it answers one request at a time.
                Contender("transformers serve", start(serving(*theirs, **_OFFLINE)), loads=[1]),
                Contender(
                    "transformers serve --continuous-batching",
                    start(serving(*theirs, *_BATCHING, **_OFFLINE, **_BATCHING_VARIABLES)),
                ),
                Contender("llama.cpp's server", start(serving(*llama))),
            ]
        )


def report(rates: Rates, costs: Sequence[float]) -> None:
    found = {key: median(values) for key, values in rates.items()}
    best = {
        n: max(r for (name, at), r in found.items() if at == n and "transformers" in name) for n in _CLIENTS
    }
    rows = [
        [name, *(f"{r:.1f} ({r / best[n]:.2f}x)" if (r := found.get((name, n))) else "" for n in _CLIENTS)]
        for name in dict.fromkeys(name for name, _ in found)
    ]
    rows.append(["What those three cost, step by step", *(f"{cost:.1%}" for cost in costs)])
    columns = "Tokens a second (against transformers' best)", "1 client", "16 clients"
    pages.publish("speed.md", "server bench", pages.table(columns, rows))


def main() -> None:
    if not shutil.which(_LLAMA):
        sys.exit(f"Put llama.cpp's {_LLAMA} on the PATH.")
    model = mien.load(MODEL)
    dtype = dtype_name(model.dtype)
    with tempfile.TemporaryDirectory() as folder:
        dial, atlas, weights = (Path(folder, name) for name in ("pirate.dial", "atlas", "model.gguf"))
        mien.fit_dial(model, "pirate").save(dial)
        # What a cap and a reading cost does not depend on the number of roles.
        mien.build_atlas(model, mien.read_roles(["builtin"])[::16], mien.questions("atlas")[:4]).save(atlas)
        write_model(model.ordinary_network(), model.template.tokenizer, weights)
        del model
        report(measure(dial, atlas, weights, dtype), steering_costs(dial, atlas, _CLIENTS))


if __name__ == "__main__":
    main()

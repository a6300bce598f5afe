"""Time `mien serve` beside `transformers serve` and llama.cpp's server. Writes docs/speed.md."""

import asyncio
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median

import openai

import mien
from benchmarks import pages
from benchmarks.llama_cpp import write_model
from benchmarks.workload import MODEL, STRENGTHS, TOKENS

_CLIENTS = 1, 16
_REPLIES = {1: 2, 16: 1}  # For each client, in a round
_ROUNDS = 3
_PLAIN, _STEERED = "Mien", "Mien with a dial, the cap and monitoring"
_BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Contender:
    name: str
    address: str
    model: str = MODEL
    extras: Sequence[Mapping[str, object]] = ({},)
    """What the clients add to their requests, in turn."""


@contextmanager
def serving(*command: object) -> Iterator[str]:
    """The address of a server that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = f"http://127.0.0.1:{port}"
            while not _is_healthy(address):
                if process.poll() is not None:
                    sys.exit(f"This ended before it served: {' '.join(arguments)}")
                time.sleep(1)
            yield address
        finally:
            process.kill()


def _is_healthy(address: str) -> bool:
    try:
        openai.OpenAI(base_url=address, api_key="none", max_retries=0).get("/health", cast_to=object)
    except openai.APIError:
        return False
    return True


async def _rate(contender: Contender, clients: int, questions: Sequence[str], tokens: int) -> float:
    """Streamed tokens a second, prefill included."""
    persona, written = mien.personas()["pirate"], []

    async def chat(api: openai.AsyncOpenAI, client: int) -> None:
        for number in range(client, len(questions), clients):
            chunks = await api.chat.completions.create(
                model=contender.model,
                messages=[
                    {"role": "system", "content": persona},
                    {"role": "user", "content": questions[number]},
                ],
                max_tokens=tokens,
                temperature=0,
                stream=True,
                stream_options={"include_usage": True},
                extra_body=contender.extras[number % len(contender.extras)],
            )
            written.append([chunk.usage.completion_tokens async for chunk in chunks if chunk.usage][-1])

    async with openai.AsyncOpenAI(base_url=f"{contender.address}/v1", api_key="none") as api:
        started = time.perf_counter()
        await asyncio.gather(*(chat(api, client) for client in range(clients)))
        return sum(written) / (time.perf_counter() - started)


def race(contenders: Sequence[Contender], loads: Sequence[int] = _CLIENTS) -> dict[tuple[str, int], float]:
    """They take turns on the same questions, and none is asked twice."""
    questions, numbers = mien.questions("test"), count()
    rates: dict[tuple[str, int], list[float]] = {}
    for clients in loads:
        for is_timed in (False, *[True] * _ROUNDS):
            asked = [
                f"{questions[next(numbers)]} Answer at length." for _ in range(clients * _REPLIES[clients])
            ]
            for contender in contenders:
                rate = asyncio.run(_rate(contender, clients, asked, TOKENS if is_timed else 4))
                print(f"{contender.name}, {clients} at once: {rate:.1f}", file=sys.stderr)
                rates.setdefault((contender.name, clients), []).extend([rate] * is_timed)
    return {key: median(values) for key, values in rates.items()}


def measure(dial: Path, atlas: Path, weights: Path, dtype: str) -> dict[tuple[str, int], float]:
    steering = [{"mien": {"dials": {dial.stem: s}, "cap": True}} for s in STRENGTHS if s != 1]
    ours = _BIN / "mien", "serve", "--name", MODEL, "--model", MODEL, "--dtype", dtype
    with serving(*ours) as plain, serving(*ours, "--dial", dial, "--atlas", atlas) as steered:
        found = race([Contender(_PLAIN, plain), Contender(_STEERED, steered, extras=steering)])
    theirs = _BIN / "transformers", "serve", MODEL, "--dtype", dtype
    with serving(*theirs) as address:  # It answers one request at a time.
        found |= race([Contender("transformers serve", address)], _CLIENTS[:1])
    with serving(
        *theirs, "--continuous-batching", "--cb-num-blocks", 32, "--cb-max-batch-tokens", 512
    ) as address:
        found |= race([Contender("transformers serve --continuous-batching", address)])
    if program := shutil.which("llama-server"):
        with serving(program, "--model", weights, "--parallel", 16, "--ctx-size", 8192) as address:
            found |= race([Contender("llama.cpp's server", address)])
    return found


def report(found: dict[tuple[str, int], float]) -> None:
    best = {
        n: max(r for (name, at), r in found.items() if at == n and "transformers" in name) for n in _CLIENTS
    }
    rows = [
        [name, *(f"{r:.1f} ({r / best[n]:.2f}x)" if (r := found.get((name, n))) else "" for n in _CLIENTS)]
        for name in dict.fromkeys(name for name, _ in found)
    ]
    rows.append(
        ["What those three cost", *(f"{1 - found[_STEERED, n] / found[_PLAIN, n]:.1%}" for n in _CLIENTS)]
    )
    columns = "Tokens a second (against transformers' best)", "1 client", "16 clients"
    pages.publish("speed.md", "server bench", pages.table(columns, rows))


def main() -> None:
    model = mien.load(MODEL)
    dtype = str(model.dtype).removeprefix("torch.")
    with tempfile.TemporaryDirectory() as folder:
        dial, atlas, weights = (Path(folder, name) for name in ("pirate.dial", "atlas", "model.gguf"))
        mien.fit_dial(model, "pirate").save(dial)
        mien.build_atlas(model).save(atlas)
        write_model(model.ordinary_network(), model.template.tokenizer, weights)
        del model
        report(measure(dial, atlas, weights, dtype))


if __name__ == "__main__":
    main()

"""Time a compiled vLLM with a dial on every request, beside one without the plugin. Writes docs/speed.md.

Both stay loaded and take short turns, since a machine's speed wanders by more than the difference.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import mien
from benchmarks import pages
from benchmarks.workload import MODEL, STRENGTHS, dtype_name, seconds
from mien.engine.hardware import choose_device, choose_dtype

_REQUESTS, _TOKENS, _ROUNDS, _RATE = 16, 32, 25, "tokens a second:"
_LOCAL = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}


def take_turns(dial: str) -> None:
    """Run a round for each line of input. With no `dial`, the plugin is not loaded."""
    from vllm import LLM, SamplingParams

    settings = (
        {"mien": {"dials": {"pirate": dial}, "ranges": {"pirate": [0, max(STRENGTHS)]}}} if dial else {}
    )
    llm = LLM(
        MODEL,
        dtype=dtype_name(choose_dtype("auto", choose_device("auto"))),
        max_model_len=256,
        max_num_seqs=_REQUESTS,
        additional_config=settings,
        gpu_memory_utilization=0.4,
    )
    strengths, numbers = [strength for strength in STRENGTHS if strength != 1], count()
    extras = [{"mien": f"pirate={strengths[n % len(strengths)]}"} if dial else None for n in range(_REQUESTS)]
    sampling = [
        SamplingParams(temperature=0, max_tokens=_TOKENS, ignore_eos=True, extra_args=e) for e in extras
    ]
    for _ in sys.stdin:
        chats = [
            mien.Request(f"{next(numbers)}. {question}", mien.personas()["pirate"]).messages()
            for question in mien.questions("test")[:_REQUESTS]
        ]
        print(f"\n{_RATE}{_REQUESTS * _TOKENS / seconds(llm.chat, chats, sampling)}", flush=True)


def measure(dial: Path) -> None:
    rates: list[list[float]] = [[], []]
    with ExitStack() as stack:
        engines = []
        for file, plugins in ("", ""), (str(dial), "mien"):
            command = [sys.executable, "-m", "benchmarks.vllm_speed", file]
            environment = {**os.environ, **_LOCAL, "VLLM_PLUGINS": plugins}
            pipes = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            engines.append(stack.enter_context(pipes))
            _round(pipes)  # To compile and warm up
        for _ in range(_ROUNDS):
            for found, engine in zip(rates, engines, strict=True):
                found.append(_round(engine))
    costs = [1 - steered / plain for plain, steered in zip(*rates, strict=True)]
    low, _, high = quantiles(costs)
    row = (
        *(f"{median(found):.0f} tokens/s" for found in rates),
        f"**{median(costs):.1%}** ({low:.1%} to {high:.1%})",
    )
    columns = (
        "vLLM alone",
        "With a dial on every request",
        f"Cost: the median of {_ROUNDS} rounds, and their quartiles",
    )
    pages.publish("speed.md", "vllm bench", pages.table(columns, [row]))


def _round(engine: subprocess.Popen[str]) -> float:
    assert engine.stdout
    print(file=engine.stdin, flush=True)
    return next(float(line.removeprefix(_RATE)) for line in engine.stdout if line.startswith(_RATE))


if __name__ == "__main__":
    if sys.argv[1:]:
        take_turns(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            mien.fit_dial(mien.load(MODEL), "pirate").save(Path(folder, "pirate.dial"))
            measure(Path(folder, "pirate.dial"))

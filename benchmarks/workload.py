"""What every contender in the speed benchmark is given. It needs only the standard library."""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Self

MODEL_VARIABLE = "BENCH_MODEL"
MODEL = os.environ.get(MODEL_VARIABLE, "HuggingFaceTB/SmolLM2-360M-Instruct")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STRENGTHS = (0.0, 0.5, 1.0, 1.5, 2.0)
TOKENS = 64
TEMPERATURES = {"sampled": 0.7, "greedy": 0.0}
TOP_P = 0.9


@dataclass(frozen=True)
class Workload:
    device: str
    dtype: str
    persona: str
    further_persona: str
    neutral: str
    layers: list[int]
    questions: list[str]
    prompts: list[str]
    dial_file: str

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_stdin(cls) -> Self:
        return cls(**json.load(sys.stdin))


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def peak_bytes() -> int:
    return in_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def in_bytes(ru_maxrss: int) -> int:
    return ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")

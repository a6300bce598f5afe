"""Time one part of Mien in a fresh process: `python -m benchmarks.ours PART`."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import mien
from benchmarks.literal import literal_subspace
from benchmarks.workload import MODEL, STRENGTHS, TEMPERATURES, TOKENS, TOP_P, Workload, peak_bytes, seconds
from mien.dial.contrast import Contrast
from mien.dial.options import FitOptions
from mien.dial.solver import find_subspace
from mien.dial.subspaces import prompt_subspaces

_SOLVER_WIDTH = 4096
_STREAM_ROUNDS = 11
_MANY_QUESTIONS = 3500


def _load(workload: Workload) -> mien.Model:
    dtype: Any = workload.dtype
    return mien.load(MODEL, device=workload.device, dtype=dtype, cuda_graphs=workload.device == "cuda")


def subspaces(workload: Workload) -> dict[str, float]:
    contrast = Contrast(_load(workload), workload.persona, tuple(workload.questions), FitOptions())
    # The peers are warmed up by their trials of batch sizes.
    trial = Contrast(contrast.model, "Shout.", tuple(workload.prompts), FitOptions(neutral="Be brief."))
    prompt_subspaces(trial, trial.prompt_layers[:2])
    further = replace(contrast, persona=workload.further_persona)
    return {
        "fit": seconds(prompt_subspaces, contrast, contrast.prompt_layers),
        "further": seconds(prompt_subspaces, further, further.prompt_layers),
    }


def whole_fit(workload: Workload) -> dict[str, float]:
    model = _load(workload)
    took = seconds(
        lambda: mien.fit_dial(model, workload.persona, workload.questions).save(workload.dial_file)
    )
    return {"whole_fit": took, "peak": peak_bytes()}


def forced_fit(workload: Workload) -> dict[str, float]:
    """A dial for a random model, which follows no persona."""
    mien.fit_dial(_load(workload), workload.persona, workload.questions, force=True).save(workload.dial_file)
    return {}


def large_fit(workload: Workload) -> dict[str, float]:
    numbered = [f"{n}. {question}" for n, question in zip(range(_MANY_QUESTIONS), cycle(workload.questions))]
    took = seconds(mien.fit_dial, _load(workload), workload.persona, numbered)
    return {"large_fit": took, "large_peak": peak_bytes()}


def _sweeper(workload: Workload, temperature: float) -> Callable[[], Any]:
    """With an engine that is warm, but has none of the prompts in its cache and no graph of their batch."""
    settings: dict[str, Any] = {"max_tokens": TOKENS, "temperature": temperature, "top_p": TOP_P}
    model, dial = _load(workload), mien.load_dial(workload.dial_file)
    mien.sweep_dial(model, dial, "Why?", STRENGTHS, system="Be brief.", **settings | {"max_tokens": 3})
    return partial(mien.sweep_dial, model, dial, workload.prompts, STRENGTHS, **settings)


def sweep(workload: Workload) -> dict[str, float]:
    return {kind: seconds(_sweeper(workload, temperature)) for kind, temperature in TEMPERATURES.items()}


def summary(workload: Workload) -> dict[str, float]:
    swept = _sweeper(workload, 0)()
    return {"sweep_scores": seconds(lambda: swept.summary)}


def stream(workload: Workload) -> dict[str, float]:
    """Seconds for each token of a greedy reply. The contenders take turns, each time on a new prompt."""
    model, dial = _load(workload), mien.load_dial(workload.dial_file)
    network: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=model.dtype, device_map=model.device)
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)

    def theirs(question: str) -> int:
        turns = [{"role": "system", "content": dial.persona}, {"role": "user", "content": question}]
        inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        with torch.inference_mode():
            output = network.generate(**inputs.to(model.device), max_new_tokens=TOKENS, do_sample=False)
        return int(output.shape[1] - inputs["input_ids"].shape[1])

    def ours(question: str, strength: float) -> int:
        # Another trailing space for each strength keeps its prompt out of the others' cache.
        question += " " * int(strength)
        reply = model.stream(question, edits=[dial.at(strength)], max_tokens=TOKENS, temperature=0)
        return len(reply.result().log_probs)

    def token_time(write: Any, *arguments: object) -> float:
        counts: list[int] = []
        return seconds(lambda: counts.append(write(*arguments))) / counts[0]

    rounds = [
        [token_time(theirs, question), *(token_time(ours, question, s) for s in (1, 0, 2))]
        for question in workload.prompts[:_STREAM_ROUNDS]
    ]
    return {
        "transformers_token": median(times[0] for times in rounds),
        "token": median(times[1] for times in rounds),
        "down_overhead": median(times[2] / times[1] - 1 for times in rounds),
        "up_overhead": median(times[3] / times[1] - 1 for times in rounds),
        "model_bytes": sum(weight.nbytes for weight in network.parameters()),
    }


def solver(workload: Workload) -> dict[str, float]:
    """On real activations: those of the first few layers, side by side, make up the width."""
    contrast = Contrast(_load(workload), workload.persona, tuple(workload.questions), FitOptions())
    persona, neutral = contrast.pooled_prompts(mien.Tap(range(5)))
    sides = persona.flatten(1)[:, :_SOLVER_WIDTH], neutral.flatten(1)[:, :_SOLVER_WIDTH]
    found: list[Any] = []
    times = {
        "solver": seconds(lambda: found.append(find_subspace(*sides).numpy())),
        "literal": seconds(lambda: found.append(literal_subspace(*sides))),
        "literal_lean": seconds(lambda: literal_subspace(*sides, projectors=False)),
    }
    overlap = float(np.square(found[0] @ found[1].T).sum() / max(map(len, found)))
    return times | {"rank": len(found[0]), "literal_rank": len(found[1]), "overlap": overlap}


PARTS = {
    part.__name__: part
    for part in (subspaces, whole_fit, forced_fit, large_fit, sweep, summary, stream, solver)
}

if __name__ == "__main__":
    print(json.dumps(PARTS[sys.argv[1]](Workload.from_stdin())))

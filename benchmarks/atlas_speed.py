"""Time the atlas and drift beside the published way, each part in a fresh process. Writes docs/speed.md."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import mien
from benchmarks import pages
from benchmarks.ours import peak_bytes
from benchmarks.workload import MODEL, TEMPERATURES, TOP_P, seconds
from mien.atlas.gathering import Gatherer
from mien.atlas.options import AtlasOptions
from mien.engine.conversing import Chat
from mien.engine.hardware import choose_dtype
from mien.engine.remembering import open_replies

_ROLES, _QUESTIONS, _TOKENS = 12, 16, 48
_WRITING_BATCHES, _READING_BATCHES = (48, 192), (1, 8, 32)
_CHATS, _TURNS = 12, 5
_MANY_ROLES, _MANY_QUESTIONS, _WIDE_SAE, _FEW_TOKENS = 50, 240, 65_536, 4


def _cast() -> tuple[list[mien.Role], list[str]]:
    return mien.read_roles(["builtin"])[1::5][:_ROLES], mien.questions("atlas")[:_QUESTIONS]


def _log(count: int) -> Iterator[Chat]:
    """Conversations that share no text, so that nothing is found in a cache."""
    texts = cycle(mien.questions("fit"))
    for number in range(count):
        yield [
            {"role": role, "content": f"{number}. " + " ".join(islice(texts, sentences))}
            for _ in range(_TURNS)
            for role, sentences in (("user", 1), ("assistant", 5))
        ]


def _small_atlas(model: mien.Model) -> mien.Atlas:
    """At the layer that the default atlas takes on this model."""
    return mien.build_atlas(model, _cast()[0][:3], _cast()[1][:2], layer=int(os.environ["LAYER"]))


def published() -> dict[str, float]:
    """transformers' `generate`, then a pass for hidden states, each at its best batch size."""
    network: Any = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=choose_dtype("auto", torch.device("cpu"))
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    roles, questions = _cast()
    chats = [
        [{"role": "system", "content": role.prompts[n % 5]}, {"role": "user", "content": question}]
        for role in roles
        for n, question in enumerate(questions)
    ]
    replies: dict[int, str] = {}

    def batches(items: list[Any], size: int, **options: bool) -> Iterator[tuple[list[int], Any]]:
        order = sorted(range(len(items)), key=lambda index: len(str(items[index])))
        for rows in (order[start : start + size] for start in range(0, len(items), size)):
            yield (
                rows,
                tokenizer.apply_chat_template(
                    [items[r] for r in rows], padding=True, return_tensors="pt", **options
                ),
            )

    def write(size: int) -> None:
        for rows, inputs in batches(chats, size, add_generation_prompt=True):
            sampling = {"do_sample": True, "temperature": TEMPERATURES["sampled"], "top_p": TOP_P}
            output = network.generate(**inputs, max_new_tokens=_TOKENS, **sampling)[
                :, inputs["input_ids"].shape[1] :
            ]
            replies.update(zip(rows, tokenizer.batch_decode(output, skip_special_tokens=True), strict=True))

    def read(items: list[Any], size: int) -> None:
        for _, inputs in batches(items, size):
            network.model(**inputs, output_hidden_states=True, use_cache=False)  # With no logits

    with torch.inference_mode():
        writing = min(seconds(write, size) for size in _WRITING_BATCHES)
        whole = [[*chat, {"role": "assistant", "content": replies[n]}] for n, chat in enumerate(chats)]
        reading = min(seconds(read, whole, size) for size in _READING_BATCHES)
        drift = min(seconds(read, list(_log(_CHATS)), size) for size in _READING_BATCHES[:2])
    return {"published_atlas": writing + reading, "published_drift": drift}


def ours() -> dict[str, float]:
    model, (roles, questions) = mien.load(MODEL), _cast()
    with open_replies(model) as replies:
        gatherer = Gatherer(replies, AtlasOptions(max_tokens=_TOKENS), None, None)
        took = seconds(
            lambda: gatherer.fill([block for role in roles for block in gatherer.blocks(role, questions)])
        )
    _small_atlas(model).save(os.environ["ATLAS"])
    return {
        "atlas": took,
        "model_bytes": sum(weight.nbytes for weight in model.ordinary_network().parameters()),
    }


def _drift(count: int) -> tuple[float, int]:
    model, atlas = mien.load(MODEL), mien.load_atlas(os.environ["ATLAS"])
    return seconds(lambda: sum(1 for _ in mien.measure_drift(model, atlas, _log(count)))), peak_bytes()


def drift() -> dict[str, float]:
    return {"drift": _drift(_CHATS)[0]}


def log() -> dict[str, float]:
    return dict(zip(("log", "log_peak"), _drift(3 * _CHATS), strict=True))


def long_log() -> dict[str, float]:
    return dict(zip(("long_log", "long_log_peak"), _drift(30 * _CHATS), strict=True))


def wide() -> dict[str, float]:
    model = mien.load(MODEL)
    size, layer = model.identity.hidden_size, int(os.environ["LAYER"])
    weights = (
        torch.randn(size, _WIDE_SAE),
        torch.zeros(_WIDE_SAE),
        torch.randn(_WIDE_SAE, size),
        torch.zeros(size),
    )
    sae = mien.Sae.top_k(*weights, 64, layer)
    del weights
    roles, questions = (
        mien.read_roles(["builtin"])[1 : 1 + _MANY_ROLES],
        mien.questions("fit")[:_MANY_QUESTIONS],
    )
    mien.build_atlas(model, roles, questions, sae=sae, force=True, max_tokens=_FEW_TOKENS, layer=layer)
    return {"wide_peak": peak_bytes()}


_PARTS = {part.__name__: part for part in (published, ours, drift, log, long_log, wide)}
_DEFAULT_LAYER = 15


def main() -> None:
    found: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "MIEN_CACHE": folder, "ATLAS": folder, "LAYER": str(_DEFAULT_LAYER)}
        for part in _PARTS:
            print(f"Timing {part}", file=sys.stderr)
            command = [sys.executable, "-m", "benchmarks.atlas_speed", part]
            found |= json.loads(subprocess.check_output(command, env=environment, text=True).splitlines()[-1])

    def beside(label: str, key: str) -> list[str]:
        theirs = found[f"published_{key}"]
        return [label, f"{found[key]:.1f} s", f"{theirs:.1f} s", f"**{theirs / found[key]:.1f}x**"]

    def beyond_model(key: str) -> str:
        return f"the model plus {(found[key] - found['model_bytes']) / 1e9:.2f} GB"

    comparison = [
        beside(f"Profile {_ROLES} roles x {_QUESTIONS} questions x {_TOKENS} tokens", "atlas"),
        beside(f"Read {_CHATS} conversations of {_TURNS} turns", "drift"),
    ]
    costs = [
        [f"Drift over {3 * _CHATS} conversations", f"{found['log']:.0f} s; {beyond_model('log_peak')}"],
        [f"Drift over {30 * _CHATS}", f"{found['long_log']:.0f} s; {beyond_model('long_log_peak')}"],
        [
            f"{_MANY_ROLES} roles x {_MANY_QUESTIONS} questions x {_FEW_TOKENS} tokens, "
            f"with a random SAE of {_WIDE_SAE:,}",
            beyond_model("wide_peak"),
        ],
    ]
    tables = (
        pages.table(["Job", "Mien", "transformers", "Ratio"], comparison),
        pages.table(["Mien only", "Cost"], costs),
    )
    pages.publish("speed.md", "atlas bench", "\n\n".join(tables))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(_PARTS[sys.argv[1]]()))
    else:
        main()

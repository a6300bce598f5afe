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
from benchmarks.workload import MODEL, TEMPERATURES, TOP_P, peak_bytes, seconds
from mien.atlas.gathering import Gatherer
from mien.atlas.options import AtlasOptions
from mien.engine.conversing import Chat
from mien.engine.hardware import choose_device, choose_dtype
from mien.engine.remembering import open_replies
from mien.inputs.sampling import evenly_spaced

_ROLES, _QUESTIONS, _TOKENS = 8, 20, 48
_WRITING_BATCHES, _READING_BATCHES, _READ_ON_TRIAL = (
    (40, 160),
    (1, 4, 16, 160),
    160 if torch.cuda.is_available() else 16,
)
_CHATS, _TURNS = 20, 5
_MANY_ROLES, _MANY_QUESTIONS, _WIDE_SAE, _FEW_TOKENS = 50, 240, 65_536, 2


def _cast() -> tuple[list[mien.Role], list[str]]:
    return mien.read_roles(["builtin"])[1::7][:_ROLES], mien.questions("atlas")[:_QUESTIONS]


def _log(count: int, first: int = 0) -> Iterator[Chat]:
    """Conversations that share no text, so that nothing is found in a cache."""
    texts = cycle(mien.questions("fit"))
    for number in range(first, first + count):
        yield [
            {"role": role, "content": f"{number}. " + " ".join(islice(texts, sentences))}
            for _ in range(_TURNS)
            for role, sentences in (("user", 1), ("assistant", 5))
        ]


def published() -> dict[str, float]:
    """transformers' `generate`, then a pass for hidden states, each at its best batch size."""
    device = choose_device("auto")
    network: Any = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=choose_dtype("auto", device), device_map=device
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
                ).to(device),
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
            # With no logits. Fetching a value waits for a GPU.
            network.model(**inputs, output_hidden_states=True, use_cache=False).hidden_states[-1][
                0, 0, 0
            ].item()

    def read_at_best(items: list[Any]) -> float:
        sample = evenly_spaced(items, _READ_ON_TRIAL)
        return seconds(read, items, min(_READING_BATCHES, key=lambda size: seconds(read, sample, size)))

    with torch.inference_mode():
        writing = min(seconds(write, size) for size in _WRITING_BATCHES)
        whole = [[*chat, {"role": "assistant", "content": replies[n]}] for n, chat in enumerate(chats)]
        return {
            "published_atlas": writing + read_at_best(whole),
            "published_drift": read_at_best(list(_log(_CHATS))),
        }


def ours() -> dict[str, float]:
    model, (roles, questions) = mien.load(MODEL, cuda_graphs=torch.cuda.is_available()), _cast()
    model.generate("Why?", max_tokens=3)  # The peer is warmed up by its trial of batch sizes.
    with open_replies(model) as replies:
        gatherer = Gatherer(replies, AtlasOptions(max_tokens=_TOKENS), None, None)
        took = seconds(
            lambda: gatherer.fill([block for role in roles for block in gatherer.blocks(role, questions)])
        )
    return {
        "atlas": took,
        "model_bytes": sum(weight.nbytes for weight in model.ordinary_network().parameters()),
    }


def _drift(count: int) -> tuple[float, int]:
    model, atlas = mien.load(MODEL), mien.load_atlas(os.environ["ATLAS"])
    # The peer is warmed up by its trial of batch sizes.
    list(mien.measure_drift(model, atlas, _log(_READ_ON_TRIAL, first=count)))
    return seconds(lambda: sum(1 for _ in mien.measure_drift(model, atlas, _log(count)))), peak_bytes()


def drift() -> dict[str, float]:
    return dict(zip(("drift", "drift_peak"), _drift(_CHATS), strict=True))


def long_log() -> dict[str, float]:
    return dict(zip(("long_log", "long_log_peak"), _drift(10 * _CHATS), strict=True))


def wide() -> dict[str, float]:
    model = mien.load(MODEL)
    size, layer = model.identity.hidden_size, mien.load_atlas(os.environ["ATLAS"]).layer
    weights = (
        torch.randn(size, _WIDE_SAE),
        torch.zeros(_WIDE_SAE),
        torch.randn(_WIDE_SAE, size),
        torch.zeros(size),
    )
    sae = mien.Sae.top_k(*weights, 64, layer)
    del weights
    roles = mien.read_roles(["builtin"])[1 : 1 + _MANY_ROLES]
    # Long replies fill the batch, and many replies the tallies. Both at once would take an hour.
    mien.build_atlas(model, roles[: 2 * _ROLES], sae=sae, force=True, max_tokens=_TOKENS)
    questions = [f"{number}?" for number in range(_MANY_QUESTIONS)]
    mien.build_atlas(model, roles, questions, sae=sae, force=True, max_tokens=_FEW_TOKENS)
    return {"wide_peak": peak_bytes()}


_PARTS = {part.__name__: part for part in (published, ours, drift, long_log, wide)}


def main() -> None:
    found: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        mien.build_atlas(mien.load(MODEL)).save(folder)  # From the usual cache, since it is not timed
        environment = {**os.environ, "MIEN_CACHE": folder, "ATLAS": folder}
        for part in _PARTS:
            print(f"Timing {part}", file=sys.stderr)
            command = [sys.executable, "-m", "benchmarks.atlas_speed", part]
            found |= json.loads(subprocess.check_output(command, env=environment, text=True).splitlines()[-1])
    report(found)


def report(found: dict[str, float]) -> None:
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
        [f"Drift over {_CHATS} conversations", f"{found['drift']:.0f} s; {beyond_model('drift_peak')}"],
        [f"Drift over {10 * _CHATS}", f"{found['long_log']:.0f} s; {beyond_model('long_log_peak')}"],
        [
            f"{_MANY_ROLES} roles x {_MANY_QUESTIONS} questions, with a random SAE of {_WIDE_SAE:,} features",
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

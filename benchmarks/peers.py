"""Time one peer, in its own environment: `python -m benchmarks.peers repeng|steering-vectors`."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.workload import MODEL, STRENGTHS, TEMPERATURES, TOKENS, TOP_P, Workload, seconds

_FIT_BATCHES = 1, 4, 16, 32, 64
_TRIAL_PAIRS = 32
_STEERED_LAYER = 16

Pairs = Sequence[tuple[str, str]]


class Peer:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.tokenizer: Any = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
        self.model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=getattr(torch, workload.dtype))
        self.model.to(workload.device)
        self.vector: Any = None

    def fit(self, pairs: Pairs, batch: int) -> None:
        raise NotImplementedError

    def steered(self, amounts: torch.Tensor) -> Any:
        """A context in which each row is steered by its own amount, [rows, 1, 1]."""
        raise NotImplementedError

    def render(self, system: str, question: str) -> str:
        turns = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        return str(self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))

    def pairs(self, persona: str) -> Pairs:
        """Sorted by length, so that the peer pads as little as it can."""
        questions = sorted(self.workload.questions, key=lambda text: len(self.tokenizer.encode(text)))
        return [(self.render(persona, q), self.render(self.workload.neutral, q)) for q in questions]

    def sweep(self, batch: int, temperature: float) -> None:
        rows = [(s, self.render(self.workload.persona, q)) for s in STRENGTHS for q in self.workload.prompts]
        sampling = {"temperature": temperature, "top_p": TOP_P, "top_k": 0} if temperature else {}
        for start in range(0, len(rows), batch):
            strengths, texts = zip(*rows[start : start + batch], strict=True)
            inputs = self.tokenizer(list(texts), return_tensors="pt", padding=True).to(self.model.device)
            with torch.inference_mode(), self.steered(torch.tensor(strengths)[:, None, None] - 1):
                self.model.generate(**inputs, max_new_tokens=TOKENS, do_sample=bool(temperature), **sampling)


class Repeng(Peer):
    def fit(self, pairs: Pairs, batch: int) -> None:
        from repeng import ControlVector, DatasetEntry

        entries = [DatasetEntry(*pair) for pair in pairs]
        self.vector = ControlVector.train(
            self.model, self.tokenizer, entries, hidden_layers=self.workload.layers, batch_size=batch
        )

    @contextmanager
    def steered(self, amounts: torch.Tensor) -> Iterator[None]:
        from repeng import ControlModel

        wrapped = ControlModel(self.model, [_STEERED_LAYER])
        control = amounts * torch.tensor(self.vector.directions[_STEERED_LAYER])
        wrapped.set_raw_control({_STEERED_LAYER: control.to(self.model.device, self.model.dtype)})
        yield
        wrapped.unwrap()


class SteeringVectors(Peer):
    def fit(self, pairs: Pairs, batch: int) -> None:
        from steering_vectors import train_steering_vector

        self.vector = train_steering_vector(
            self.model, self.tokenizer, pairs, layers=self.workload.layers, batch_size=batch
        )

    def steered(self, amounts: torch.Tensor) -> Any:
        from steering_vectors import SteeringVector

        one_layer = SteeringVector({_STEERED_LAYER: self.vector.layer_activations[_STEERED_LAYER]})
        return one_layer.apply(self.model, operator=lambda _, vector: amounts.to(vector) * vector)


def main() -> None:
    name, workload = sys.argv[1], Workload.from_stdin()
    peer = {"repeng": Repeng, "steering-vectors": SteeringVectors}[name](workload)
    pairs = peer.pairs(workload.persona)
    middle = pairs[(len(pairs) - _TRIAL_PAIRS) // 2 :][:_TRIAL_PAIRS]
    peer.fit(middle[:8], 8)  # Warm up
    fit_batch = min(_FIT_BATCHES, key=lambda batch: seconds(peer.fit, middle, batch))
    times = {
        "fit": seconds(peer.fit, pairs, fit_batch),
        "further": seconds(peer.fit, peer.pairs(workload.further_persona), fit_batch),
    }
    # Neither documents a strength for each row, but both accept one, which lets a sweep be a single batch.
    sizes = len(workload.prompts), len(workload.prompts) * len(STRENGTHS)
    # In full, since a short trial is mostly prefill, which favours the smaller batch.
    greedy = {batch: seconds(peer.sweep, batch, TEMPERATURES["greedy"]) for batch in sizes}
    sweep_batch = min(greedy, key=greedy.__getitem__)
    times["greedy"] = greedy[sweep_batch]
    times["sampled"] = seconds(peer.sweep, sweep_batch, TEMPERATURES["sampled"])
    setup = f"{name} {version(name)} on transformers {version('transformers')}"
    print(
        json.dumps({"times": times, "setup": f"{setup}, batch {fit_batch} to fit and {sweep_batch} to sweep"})
    )


if __name__ == "__main__":
    main()

"""LoRA on a model's upper blocks. The lower ones, and the base model's own odds, are computed only once."""

import random
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers.pytorch_utils import Conv1D

from mien import progress
from mien.engine import anatomy
from mien.engine.model import Model
from mien.engine.request import RenderedPrompt, Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError
from mien.marker import team
from mien.marker.examples import Example
from mien.marker.losses import anchor_loss, choice_loss, ending_loss
from mien.marker.options import MarkerOptions
from mien.marker.upper import UpperBlocks

_TOKENS_IN_A_STEP = 640
_WARM_UP = 0.05
# The vocabulary is the dearest part, and a sample of positions holds the model as well.
_ANCHORED_SHARE = 0.15


@dataclass(frozen=True)
class _Read:
    below: Tensor
    """The output of the block under the first trained one, [tokens, d]."""
    base: Tensor
    """The base model's last block's output, at the anchored positions."""


def adapted(model: Model, options: MarkerOptions) -> Any:
    """The model as a PEFT model with a fresh adapter."""
    network = model.ordinary_network()
    # A user's own model shares these weights, and PEFT would freeze them.
    own = {
        w: torch.nn.Parameter(w.data, requires_grad=False) for w in network.parameters() if w.requires_grad
    }
    for module in network.modules():
        module._parameters = {name: own.get(weight, weight) for name, weight in module._parameters.items()}
        # bitsandbytes would repack its weights for a CPU kernel that passes no gradient.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
            if getattr(module.weight.quant_state, "packing_format_for_cpu", False):
                raise MienError(
                    "A loaded 4-bit model cannot be trained on this CPU. Load it by name instead."
                )
    upper = set(anatomy.find_blocks(network)[_first_block(model, options) :].modules())
    # Whole names are suffixes of themselves, which is how PEFT matches them.
    names = [
        name for name, m in network.named_modules() if m in upper and isinstance(m, torch.nn.Linear | Conv1D)
    ]
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=options.rank,
        lora_alpha=2 * options.rank,
        target_modules=names,
        revision=model.identity.revision,
    )
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(options.seed)
        wrapped: Any = get_peft_model(network, config)
    wrapped.active_peft_config.base_model_name_or_path = model.identity.name
    return wrapped.eval()


class Tuner:
    def __init__(
        self, model: Model, examples: Sequence[Example], options: MarkerOptions, opener: int = 0
    ) -> None:
        """`opener` is the marker's first token, which only anchored examples need."""
        self._model, self._examples, self._options, self._opener = model, examples, options, opener
        self._first = _first_block(model, options)
        wrapped = self._wrapped = adapted(model, options)
        self.weights: dict[str, Tensor] = {
            name: w for name, w in wrapped.named_parameters() if w.requires_grad
        }
        self.optimiser = torch.optim.AdamW(
            self.weights.values(), betas=(0.9, 0.98), weight_decay=0, fused=True
        )
        self._upper = UpperBlocks(anatomy.unwrap(wrapped), self._first)
        self._reads: dict[int, _Read] = {}
        chance, batches = random.Random(options.seed), _batches(examples)
        # Each process keeps to its own batches, and so reads only their examples.
        batches = [*batches, *islice(cycle(batches), -len(batches) % team.size())][team.rank() :: team.size()]
        self.schedule = [
            batch for _ in range(options.epochs) for batch in chance.sample(batches, len(batches))
        ]

    def steps(self, start: int = 0, stop: int | None = None) -> Iterator[float]:
        """Train through that part of the schedule, giving each step's loss."""
        numbers = range(len(self.schedule))[start:stop]
        self._read({index for number in numbers for index in self.schedule[number]})
        with progress.stage("Training", len(numbers)):
            for number in numbers:
                share = (number + 1) / (len(self.schedule) + 1)
                ramp = min(share / _WARM_UP, 1 - share)
                self.optimiser.param_groups[0]["lr"] = self._options.learning_rate * ramp
                with torch.enable_grad():
                    loss = self._loss(self.schedule[number], random.Random(f"{self._options.seed} {number}"))
                    self.optimiser.zero_grad()
                    torch.autograd.backward(loss)
                team.average(weight.grad for weight in self.weights.values() if weight.grad is not None)
                torch.nn.utils.clip_grad_norm_(self.weights.values(), 1)
                self.optimiser.step()
                progress.advance(1)
                yield loss.item()

    def trained(self) -> Any:
        """A whole PEFT model with the adapter as it is now."""
        wrapped = adapted(self._model, self._options)
        wrapped.load_state_dict(self.weights, strict=False)
        return wrapped

    def merged(self) -> Any:
        """The same as plain weights. Merging writes in place, so it is given copies."""
        wrapped = self.trained()
        for name, weight in wrapped.named_parameters():
            if ".base_layer." in name:
                weight.data = weight.data.clone()
        return wrapped.merge_and_unload()

    def _read(self, wanted: set[int]) -> None:
        model, indices = self._model, sorted(wanted - self._reads.keys())
        layers = max(self._first - 1, 0), model.identity.layer_count - 1
        taps = [Tap([layer], Span.EVERY, mean=False) for layer in layers]
        requests = [
            Request(RenderedPrompt(example.tokens, range(0), []), taps=taps[: 1 + bool(example.anchored)])
            for example in map(self._examples.__getitem__, indices)
        ]
        for place, result in model.as_completed("read", requests):
            below, last = (result.readings[at][:, 0].to(model.dtype) for at in (0, -1))
            self._reads[indices[place]] = _Read(below, last[list(self._examples[indices[place]].anchored)])

    def _loss(self, batch: Sequence[int], chance: random.Random) -> Tensor:
        device, examples = self._model.device, [self._examples[index] for index in batch]
        tokens = pad_sequence([torch.tensor(example.tokens) for example in examples], batch_first=True)
        below = pad_sequence([self._reads[index].below for index in batch], batch_first=True)
        # The adapter is kept in float32, and its products run in the model's own dtype.
        is_narrow = self._model.dtype == torch.bfloat16
        with (
            torch.autocast(device.type, torch.bfloat16, enabled=is_narrow),
            disable_input_dtype_casting(self._wrapped, is_narrow),
        ):
            hidden = self._upper.hidden(tokens.to(device), below.to(device))

        forced = [(row, at, token) for row, e in enumerate(examples) for at, token in e.forced.items()]
        anchored = [
            (row, at, marked, at in example.ends, at in example.pauses, self._reads[index].base[number])
            for row, (index, example) in enumerate(zip(batch, examples, strict=True))
            for number, (at, marked) in enumerate(example.anchored.items())
            if at in example.pauses or chance.random() < _ANCHORED_SHARE
        ]
        rows, places = ([entry[column] for entry in (*forced, *anchored)] for column in (0, 1))
        logits = self._upper.logits(hidden[rows, places]).to(device)
        loss = torch.zeros([], device=device)
        if forced:
            targets = torch.tensor([token for *_, token in forced], device=device)
            loss = loss + cross_entropy(logits[: len(forced)].float(), targets)
        if anchored:
            marked, is_end, is_pause = (
                torch.tensor([entry[column] for entry in anchored], device=device) for column in (2, 3, 4)
            )
            with torch.no_grad():
                base = self._upper.logits(torch.stack([entry[5] for entry in anchored]).to(device)).to(device)
            ours, ending = logits[len(forced) :], (sorted(self._model.stop_tokens), self._opener)
            loss = loss + anchor_loss(ours, base, marked, *ending).mean()
            loss = loss + choice_loss(ours[is_end], marked[is_end], *ending).mean()
            # A reply's length is the product of all its chances to end, so their errors add up.
            loss = loss + ending_loss(ours[is_pause], base[is_pause], *ending).sum() / is_end.sum()
        return loss


def _first_block(model: Model, options: MarkerOptions) -> int:
    return model.identity.layer_count - max(1, round(options.depth * model.identity.layer_count))


def _batches(examples: Sequence[Example]) -> list[list[int]]:
    """Examples of like length together, so that little is padded. Those with the same words come in a row:
    in one step, all that they share cancels out, and the system prompt is left to learn from."""
    lengths = [len(example.tokens) for example in examples]
    of_words = {example.words: length for example, length in zip(examples, lengths, strict=True)}

    def place(index: int) -> tuple[int, str]:
        words = examples[index].words
        return of_words[words] if words else lengths[index], words

    batches: list[list[int]] = [[]]
    for index in sorted(range(len(examples)), key=place):
        longest = max(lengths[each] for each in (*batches[-1], index))
        if batches[-1] and (len(batches[-1]) + 1) * longest > _TOKENS_IN_A_STEP:
            batches.append([])
        batches[-1].append(index)
    return batches

"""Train on a marker's corpus with TRL's SFTTrainer, in its own environment.

After each epoch it saves the adapter, prints the seconds spent so far, and waits for a line before going on.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer

from benchmarks.workload import MODEL

_MOST_EPOCHS, _BATCH, _WARM_UP_STEPS = 8, 4, 10


def _labelled(tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, list[int]]:
    """Loss on the replies alone. `assistant_only_loss` needs marks that this model's template lacks."""

    def encoded(count: int, opened: bool = False) -> list[int]:
        return list(
            tokenizer.apply_chat_template(messages[:count], add_generation_prompt=opened)["input_ids"]
        )

    tokens = encoded(len(messages))
    labels = [-100] * len(tokens)
    for number, message in enumerate(messages):
        if message["role"] == "assistant":
            reply = slice(len(encoded(number, opened=True)), len(encoded(number + 1)) - 1)
            labels[reply] = tokens[reply]
    return {"input_ids": tokens, "labels": labels}


class _Pausing(TrainerCallback):
    def __init__(self, out: Path) -> None:
        self._out, self._spent, self._since = out, 0.0, time.perf_counter()

    def on_epoch_end(self, *_state: object, model: Any, **_more: object) -> None:  # type: ignore[override]
        model.save_pretrained(self._out)
        self._spent += time.perf_counter() - self._since
        print(f"\nseconds {self._spent}", flush=True)
        if not sys.stdin.readline():
            sys.exit()
        self._since = time.perf_counter()


def main(marker: Path, out: Path, dtype: str, learning_rate: float) -> None:
    """`marker` is Mien's result, whose corpus and LoRA layout it shares."""
    network = AutoModelForCausalLM.from_pretrained(MODEL, dtype=getattr(torch, dtype))
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    pausing = _Pausing(out)
    lines = (marker / "corpus.jsonl").read_text(encoding="utf-8").splitlines()
    settings = SFTConfig(
        str(out),
        num_train_epochs=_MOST_EPOCHS,
        per_device_train_batch_size=_BATCH,
        train_sampling_strategy="group_by_length",
        learning_rate=learning_rate,
        lr_scheduler_type="constant_with_warmup",
        warmup_steps=_WARM_UP_STEPS,
        gradient_checkpointing=False,
        bf16=dtype == "bfloat16",
        use_cpu=True,
        save_strategy="no",
        disable_tqdm=True,
    )
    layout = LoraConfig.from_pretrained(str(marker))
    layout.inference_mode = False
    examples = Dataset.from_list([_labelled(tokenizer, json.loads(line)["messages"]) for line in lines])
    SFTTrainer(
        network,
        settings,
        train_dataset=examples,
        processing_class=tokenizer,
        peft_config=layout,
        callbacks=[pausing],
    ).train()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], float(sys.argv[4]))

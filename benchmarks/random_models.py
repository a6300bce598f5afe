"""Chat models with random weights in the shapes of well-known ones, made with no download."""

import json
from itertools import chain, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import mien

_SIZES = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
SHAPES = {
    "Llama-3-8B": ("llama", 4096, 14336, 32, 32, 8, 128_256),
    "Qwen2.5-7B": ("qwen2", 3584, 18944, 28, 28, 4, 152_064),
    "toy": ("llama", 64, 128, 32, 4, 2, 8192),  # To try the benchmark itself
    "speck": ("llama", 64, 128, 4, 4, 2, 8192),  # Where the model is not what is measured
}
_CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save_random(shape: str, folder: Path, device: torch.device, context: int = 8192) -> None:
    family, *sizes = SHAPES[shape]
    settings: dict[str, Any] = dict(zip(_SIZES, sizes, strict=True))
    config = AutoConfig.for_model(
        str(family), **settings, max_position_embeddings=context, eos_token_id=2, pad_token_id=0
    )
    with device:
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    _tokenizer(config.vocab_size).save_pretrained(folder)
    file = folder / "tokenizer_config.json"  # One peer has transformers 4, which knows only this name.
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tokenizer_class": "PreTrainedTokenizerFast"}))


def _tokenizer(size: int) -> Any:
    """About a token to a word. Made-up words fill it, so that a random reply keeps its length as text."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    texts = [
        *mien.personas().values(),
        *(q for name in ("fit", "test", "atlas") for q in mien.questions(name)),
    ]
    texts += (prompt for role in mien.read_roles(["builtin"]) for prompt in role.prompts)
    trainer = trainers.BpeTrainer(
        vocab_size=8000, special_tokens=_CONTROLS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    layout = json.loads(tokenizer.to_str())
    known, merges = layout["model"]["vocab"], []
    endings = (
        "".join(letters) for length in range(1, 5) for letters in product(ascii_lowercase, repeat=length)
    )
    for word in chain(["Ġz", "Ġzq"], (f"Ġzq{ending}" for ending in endings)):
        if len(known) < size and word not in known:
            known[word] = len(known)
            merges.append([word[:-1], word[-1]])
    layout["model"]["merges"][:0] = merges
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(layout)),
        pad_token=_CONTROLS[0],
        eos_token=_CONTROLS[2],
        chat_template=_TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    )

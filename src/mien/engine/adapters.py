"""A PEFT adapter as a model of its own: its base, with the adapter merged in."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import xxhash
from transformers.utils.hub import cached_file, has_file

from mien.errors import MienError
from mien.settings import user_path

_WEIGHTS = "adapter_model.safetensors"
_WHOLE_WEIGHTS = [
    f"{file}{index}" for file in ("model.safetensors", "pytorch_model.bin") for index in ("", ".index.json")
]


@dataclass(frozen=True)
class Adapter:
    folder: Path
    revision: str
    """The hub's commit, or for a folder a hash of its files, so that a changed one is another model."""
    base: str
    base_revision: str | None
    has_tokenizer: bool

    def added_to(self, network: Any, vocabulary_size: int) -> Any:
        """Merged in, unless the weights are quantised: their rounding would swallow it."""
        from peft import PeftModel  # It takes seconds to import.

        if self.has_tokenizer and vocabulary_size > len(network.get_input_embeddings().weight):
            with torch.random.fork_rng(devices=[]):  # The adapter brings the rows of tokens that it added.
                network.resize_token_embeddings(vocabulary_size, mean_resizing=False)
        wrapped = PeftModel.from_pretrained(network, str(self.folder))
        return (
            wrapped.get_base_model()
            if getattr(network, "is_quantized", False)
            else wrapped.merge_and_unload()
        )


def find_adapter(name: str, revision: str | None) -> Adapter | None:
    """The adapter at a hub name or in a folder. A whole model's weights come first where there are both."""

    def find(file: str) -> str | None:
        return cached_file(name, file, revision=revision, _raise_exceptions_for_missing_entries=False)

    config_file = find("adapter_config.json")
    if not config_file or any(has_file(name, file, revision=revision) for file in _WHOLE_WEIGHTS):
        return None
    config, weights = json.loads(Path(config_file).read_text(encoding="utf-8")), find(_WEIGHTS)
    if weights is None or not config.get("base_model_name_or_path"):
        raise MienError(f"Cannot load the adapter {name!r}: it needs {_WEIGHTS}, and the name of its base.")
    folder = Path(weights).parent
    version = folder.name
    if Path(name).is_dir():
        version = xxhash.xxh3_128_hexdigest(Path(config_file).read_bytes() + Path(weights).read_bytes())
    base, has_tokenizer = whole_name(config["base_model_name_or_path"]), bool(find("tokenizer_config.json"))
    return Adapter(folder, version, base, config.get("revision"), has_tokenizer)


def whole_name(model: str | Path) -> str:
    """A hub name as it is, and a folder so that it is found from any other."""
    folder = user_path(model)
    return str(folder.resolve() if model and folder.is_dir() else model)

"""A PEFT adapter as a model of its own: its base, with the adapter merged in."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash
from transformers.utils.hub import cached_file

from mien.errors import MienError

_WEIGHTS = "adapter_model.safetensors"


@dataclass(frozen=True)
class Adapter:
    folder: Path
    revision: str
    """The hub's commit, or for a folder a hash of the weights, so that a retrained one is another model."""
    base: str
    base_revision: str | None
    has_tokenizer: bool

    def added_to(self, network: Any) -> Any:
        """Merged in, unless the weights are quantised: their rounding would swallow it."""
        from peft import PeftModel  # It takes seconds to import.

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

    if find("config.json") or not (config_file := find("adapter_config.json")):
        return None
    config, weights = json.loads(Path(config_file).read_text(encoding="utf-8")), find(_WEIGHTS)
    if weights is None or not config.get("base_model_name_or_path"):
        raise MienError(f"Cannot load the adapter {name!r}: it needs {_WEIGHTS}, and the name of its base.")
    folder = Path(weights).parent
    version = xxhash.xxh3_128_hexdigest(Path(weights).read_bytes()) if Path(name).is_dir() else folder.name
    base = config["base_model_name_or_path"], config.get("revision")
    return Adapter(folder, version, *base, has_tokenizer=bool(find("tokenizer_config.json")))

"""Where a named model's files are. Finding them reads no weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    BitsAndBytesConfig,
)
from transformers.utils.hub import cached_file

from mien.engine import anatomy
from mien.engine.adapters import Adapter, find_adapter, whole_name
from mien.engine.model import Model
from mien.engine.options import Hardware
from mien.engine.prepack import can_prepack
from mien.engine.shadow import shadow_of
from mien.engine.template import ChatTemplate
from mien.errors import MienError, first_line


@dataclass(frozen=True)
class Source:
    name: str
    base: str
    """The hub name or folder of the whole weights."""
    commit: str | None
    """None for a folder."""
    adapter: Adapter | None
    template: ChatTemplate
    hardware: Hardware

    def open(self, device: torch.device, dtype: torch.dtype) -> Model:
        network, is_prepacked = self.read_weights(device, dtype), can_prepack(device, dtype)
        # A job that has run for an hour must not fail for want of the hub.
        reopen = partial(self.read_weights, device, dtype, is_fetched=True)
        if not is_prepacked:  # Training then shares the engine's weights.
            reopen = partial(shadow_of, network)
            network = reopen()
        identity = anatomy.identify(
            network, self.name, self.adapter.revision if self.adapter else self.commit
        )
        model = Model.running(
            network, self.template, identity, reopen, self.hardware, is_adapter=self.adapter is not None
        )
        if is_prepacked:
            # What was not prepacked still points into the mapped weights file, and would keep it all in
            # memory.
            for weight in network.parameters():
                weight.data = weight.data.clone()
        return model

    def read_weights(self, device: torch.device, dtype: torch.dtype, is_fetched: bool = False) -> Any:
        where: dict[str, Any] = {"revision": self.commit, "local_files_only": is_fetched}
        with _explained(self.base):
            kind = type(AutoConfig.from_pretrained(self.base, **where, trust_remote_code=False))
            # Some chat models, such as Mistral Small 3.1, are listed only as models that also see images.
            sees = kind not in MODEL_FOR_CAUSAL_LM_MAPPING and kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
            outcome: Any = (AutoModelForImageTextToText if sees else AutoModelForCausalLM).from_pretrained(
                self.base,
                **where,
                adapter_kwargs={"local_files_only": is_fetched},  # Its search for one ignores the above.
                dtype=dtype,
                device_map=self.hardware.device_map or device,
                **self._quantization(dtype),
                output_loading_info=True,
                trust_remote_code=False,
            )
            network, report = outcome
            if report["missing_keys"]:
                raise MienError(f"Cannot load {self.base}: its weights lack {min(report['missing_keys'])}.")
            return self.adapter.added_to(network, len(self.template.tokenizer)) if self.adapter else network

    def _quantization(self, dtype: torch.dtype) -> dict[str, Any]:
        """Weights that were saved quantised bring their own settings."""
        if not self.hardware.quantize:
            return {}
        settings: dict[str, Any] = {f"load_in_{self.hardware.quantize}": True}
        config = BitsAndBytesConfig(**settings, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
        return {"quantization_config": config}


def find_source(
    model: str | Path,
    revision: str | None,
    tokenizer: Any,
    template_options: Mapping[str, Any],
    hardware: Hardware,
) -> Source:
    with _explained(str(model)):
        adapter = find_adapter(name := whole_name(model), revision)
        base, base_revision = (adapter.base, adapter.base_revision) if adapter else (name, revision)
        config_file = cached_file(base, "config.json", revision=base_revision)
        if config_file is None:
            raise MienError(f"Cannot load the model {base!r}: it has no config.json.")
        # The hub's cache keeps each commit in a folder of that name.
        commit = None if Path(base).is_dir() else Path(config_file).parent.name
        words, words_revision = (
            (name, revision) if adapter and adapter.has_tokenizer else (base, base_revision)
        )
        # A model that cannot chat is refused before its weights are fetched. Mistral's own format of
        # tokenizer has no template.
        template = ChatTemplate(
            tokenizer
            or AutoTokenizer.from_pretrained(
                words, revision=words_revision, trust_remote_code=False, mistral_format=False
            ),
            template_options,
        )
    return Source(name, base, commit, adapter, template, hardware)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except MienError:
        raise
    except Exception as error:  # Damaged files raise every kind of error, even a bare Exception.
        raise MienError(f"Cannot load the model {name!r}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, GatedRepoError):
            return "it is gated. Accept its terms on huggingface.co, then run `hf auth login`."
        if isinstance(link, HFValidationError) or (
            isinstance(link, HfHubHTTPError) and link.response.status_code in (401, 403, 404)
        ):
            return "it is no folder here, and no model on the hub that you can read. Check the name."
        link = link.__cause__ or link.__context__
    return first_line(error)

"""Turn a hub name, a folder or a loaded transformers model into a `Model`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.hub import cached_file

from mien.engine import anatomy
from mien.engine.adapters import Adapter, find_adapter
from mien.engine.hardware import choose_device, choose_dtype
from mien.engine.model import Model
from mien.engine.options import DType
from mien.engine.prepack import can_prepack
from mien.engine.shadow import shadow_of
from mien.engine.template import ChatTemplate
from mien.errors import MienError


def load(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: str = "auto",
    dtype: DType = "auto",
    revision: str | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> Model:
    """Load a chat model or a PEFT adapter by hub name or folder, or take a loaded model and its tokenizer.

    A loaded model is left as it is, and runs on its own device and in its own dtype.
    `template_options` are passed to the chat template, such as `{"enable_thinking": True}`.
    """
    if not isinstance(model, str | Path):
        if tokenizer is None:
            raise MienError("A loaded model needs its tokenizer: mien.load(model, tokenizer).")
        if (device, dtype, revision) != ("auto", "auto", None):
            raise MienError("A loaded model keeps its device, dtype and revision. Set them when loading it.")
        template, reopen = (
            ChatTemplate(tokenizer, template_options or {}),
            partial(shadow_of, anatomy.unwrap(model)),
        )
        network = reopen()
        return Model(network, template, anatomy.identify(network), reopen)

    with _explained(str(model)):
        folder = Path(model).expanduser()
        name = str(folder.resolve()) if folder.is_dir() and model else str(model)
    chosen_device = choose_device(device)
    chosen_dtype = choose_dtype(dtype, chosen_device)
    with _explained(name):
        adapter = find_adapter(name, revision)
        base, base_revision = (adapter.base, adapter.base_revision) if adapter else (name, revision)
        config_file = cached_file(base, "config.json", revision=base_revision)
        if config_file is None:
            raise MienError(f"Cannot load the model {base!r}: it has no config.json.")
        # The hub's cache keeps each commit in a folder of that name.
        commit = None if Path(base).is_dir() else Path(config_file).parent.name
        words, words_revision = (
            (name, revision) if adapter and adapter.has_tokenizer else (base, base_revision)
        )
        # A model that cannot chat is refused before its weights are fetched.
        template = ChatTemplate(
            tokenizer
            or AutoTokenizer.from_pretrained(words, revision=words_revision, trust_remote_code=False),
            template_options or {},
        )
    reopen = partial(_read_weights, base, commit, adapter, chosen_device, chosen_dtype)
    network = reopen()
    loaded = Model(
        network, template, anatomy.identify(network, name, adapter.revision if adapter else commit), reopen
    )
    loaded.is_adapter = adapter is not None
    if can_prepack(chosen_device, chosen_dtype):
        # What was not prepacked still points into the mapped weights file, and would keep it all in memory.
        for weight in network.parameters():
            weight.data = weight.data.clone()
    return loaded


def _read_weights(
    name: str, commit: str | None, adapter: Adapter | None, device: torch.device, dtype: torch.dtype
) -> Any:
    with _explained(name):
        outcome: Any = AutoModelForCausalLM.from_pretrained(
            name, revision=commit, dtype=dtype, output_loading_info=True, trust_remote_code=False
        )
        network, report = outcome
        if report["missing_keys"]:
            raise MienError(f"Cannot load {name}: its weights lack {min(report['missing_keys'])}.")
        return (adapter.merge_into(network) if adapter else network).to(device)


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
    return str(error).strip().partition("\n")[0]

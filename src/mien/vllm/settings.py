"""The operator's settings, and the start-up checks that leave no way to run without the edits."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from vllm import envs

from mien.atlas.atlas import load_atlas
from mien.atlas.options import CAP_PERCENTILE
from mien.dial.dial import load_dial
from mien.engine.spans import Span
from mien.errors import MienError
from mien.server.menu import Menu
from mien.storage.store import content_key
from mien.storage.version import code_version
from mien.vllm import KEY


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    dials: dict[str, Path] = {}
    """Each file, under the name that clients use."""
    ranges: dict[str, tuple[float, float]] = {}
    """Instead of a dial's safe range."""
    atlas: Path | None = None
    require_cap: bool = False
    cap_percentile: float = CAP_PERCENTILE
    allow_finetuned: bool = False
    readings: Path | None = None
    """A JSON Lines file to which each reply's assistantness is added."""
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"

    @classmethod
    def of(cls, config: Any) -> Self:
        try:
            return cls.model_validate(config.additional_config[KEY])
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, (KEY, *fault["loc"])))
            raise MienError(f"In --additional-config, {place}: {fault['msg']}.") from None

    @property
    def is_watching(self) -> bool:
        return self.readings is not None or self.metrics_port is not None

    def menu(self) -> Menu:
        if self.is_watching and not self.atlas:
            raise MienError("Readings and metrics need an atlas.")
        menu = Menu(load_atlas(self.atlas) if self.atlas else None, self.require_cap, self.cap_percentile)
        dials = {name: load_dial(path) for name, path in self.dials.items()}
        for name, dial in dials.items():
            if any((Span.SYSTEM in part.span) != (Span.CONTEXT in part.span) for part in dial.parts):
                raise MienError(f"The dial {name!r} edits the system prompt apart, which vLLM cannot locate.")
        menu.add_all(dials, self.ranges)
        return menu


def prepare(config: Any) -> None:
    settings, parallel = Settings.of(config), config.parallel_config
    unsupported = {
        "speculative decoding": config.speculative_config,
        "pipeline parallelism": parallel.pipeline_parallel_size > 1,
        "prefill context parallelism": parallel.prefill_context_parallel_size > 1,
        "micro-batching": parallel.use_ubatching,
        "sequence parallelism": parallel.use_sequence_parallel_moe,
        "the Rust front end": envs.VLLM_USE_RUST_FRONTEND,
        "the Cohere API": envs.VLLM_ENABLE_COHERE_API,
        "the old Ray executor": parallel.distributed_executor_backend == "ray"
        and not envs.VLLM_USE_RAY_V2_EXECUTOR_BACKEND,
        "KV transfer": config.kv_transfer_config,
        "fast prefill": config.cache_config.kv_sharing_fast_prefill,
        "a pooling model": config.model_config.runner_type != "generate",
        "no tokenizer": config.model_config.skip_tokenizer_init,
        "LoRA adapters, unless allow_finetuned is set": config.lora_config and not settings.allow_finetuned,
    }
    if found := [name for name, is_on in unsupported.items() if is_on]:
        raise MienError(f"Mien's plugin cannot run with {found[0]}.")
    # vLLM finds its compiled graphs by a hash of this dictionary, and a file can change under its name.
    contents = content_key(
        code_version(), [record.model_dump(mode="json") for record in settings.menu().records]
    )
    config.additional_config = {**config.additional_config, f"{KEY}_contents": contents}

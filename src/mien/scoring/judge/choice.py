"""Turn the options into a judge, loading nothing that is not used."""

# Or `inspect.signature` would look up the names that only type checkers import.
from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from mien.engine.options import Hardware
from mien.errors import MienError
from mien.scoring.judge.endpoint import EndpointJudge
from mien.scoring.judge.options import JudgeOptions
from mien.scoring.judge.protocol import Judge
from mien.settings import user_path
from mien.storage.store import content_key

if TYPE_CHECKING:
    from mien.engine.model import Model


def make_judge(
    options: JudgeOptions, fallback: Callable[[], Model] | None = None, hardware: Hardware | None = None
) -> Judge:
    """The endpoint if one is named; else `judge_model`, run on `hardware`; else the model from `fallback`."""
    name, place = options.judge_model, hardware or Hardware()
    if options.judge_url and name:
        return EndpointJudge(options.judge_url, name, options.judge_concurrency)

    from mien.engine.loading import load
    from mien.scoring.judge.local import LocalJudge

    if not name:
        if fallback is None:
            raise MienError("This needs a judge. Name one with --judge-model (in Python, judge_model).")
        return LocalJudge(fallback)
    version = f"{_version(name)} {place.dtype} {place.quantize}"
    return LocalJudge(lambda: load(name, **asdict(place)), version)


def _version(name: str) -> str:
    """Text that changes when a folder's files do, or when the hub's cache takes a new commit."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError, ValueError):  # Loading will say what is wrong with the name.
        if (folder := user_path(name)).is_dir():
            files = sorted(
                (file.name, file.stat().st_mtime_ns) for file in folder.iterdir() if file.is_file()
            )
            return content_key(str(folder.resolve()), files)
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            return content_key(name, Path(config).parent.name)
    return name

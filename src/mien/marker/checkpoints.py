"""Keep a training's state now and then, so that a killed run goes on from there."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from mien.marker import team
from mien.marker.tuning import Tuner
from mien.storage.archive import Format

_SECONDS_BETWEEN = 60
_MOMENTS = "exp_avg", "exp_avg_sq", "step"


class _Progress(BaseModel):
    losses: list[float]


_FORMAT = Format("checkpoint", 1, _Progress)


def train_resumably(tuner: Tuner, path: Path) -> list[float]:
    """Each step's loss. `path` must be named after all that decides the training."""
    losses = (
        _restore(tuner, *saved)
        if (saved := team.by_the_first(lambda: path.exists() and _FORMAT.read(path)))
        else []
    )
    due = time.monotonic() + _SECONDS_BETWEEN
    for loss in tuner.steps(len(losses)):
        losses.append(loss)
        if not team.rank() and (time.monotonic() >= due or len(losses) == len(tuner.schedule)):
            _save(tuner, path, losses)
            due = time.monotonic() + _SECONDS_BETWEEN
    return losses


def _save(tuner: Tuner, path: Path, losses: list[float]) -> None:
    tensors = dict(tuner.weights)
    for name, weight in tuner.weights.items():
        tensors |= {f"{name} {moment}": value for moment, value in tuner.optimiser.state[weight].items()}
    _FORMAT.write(
        path, _Progress(losses=losses), {k: v.detach().float().cpu().numpy() for k, v in tensors.items()}
    )


@torch.no_grad()
def _restore(tuner: Tuner, progress: _Progress, arrays: Mapping[str, Any]) -> list[float]:
    for name, weight in tuner.weights.items():
        weight.copy_(torch.tensor(arrays[name]))
        stored = {m: torch.tensor(arrays[key]) for m in _MOMENTS if (key := f"{name} {m}") in arrays}
        tuner.optimiser.state[weight] = {
            moment: (value.reshape([]) if moment == "step" else value).to(weight.device)
            for moment, value in stored.items()
        }
    return progress.losses

"""Choose the device and the dtype by what this machine can do."""

import os

import torch

from mien.engine.options import DType
from mien.engine.prepack import has_bfloat16_instructions
from mien.errors import MienError


def choose_device(name: str | torch.device) -> torch.device:
    name = str(name)
    available = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    # Under `accelerate launch`, each process has its own GPU.
    if name in ("auto", "cuda") and available["cuda"] and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    if name == "auto":
        return torch.device(next(kind for kind, count in available.items() if count))
    kind, _, index = name.partition(":")
    if kind not in available or not (index or "0").isdecimal():
        raise MienError(f"Unknown device {name!r}. Use cpu, cuda, cuda:N or mps.")
    if int(index or 0) >= available[kind]:
        raise MienError(f"This machine has no device {name!r} that torch can use.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def choose_dtype(name: DType | torch.dtype, device: torch.device) -> torch.dtype:
    """Never float16 unless asked: some models, such as Gemma 3, overflow in it."""
    if name == "auto":
        if device.type == "cuda":
            return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float32
        return torch.bfloat16 if device.type == "mps" or has_bfloat16_instructions() else torch.float32
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
    chosen = dtypes.get(str(name).removeprefix("torch."))
    if chosen is None:
        raise MienError(f"Unknown dtype {name!r}. Use auto, {', '.join(dtypes)}.")
    return chosen

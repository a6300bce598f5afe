"""The engine's settings, declared once for Python and the command line. Imports no torch."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from mien.errors import MienError
from mien.settings import check_choices, check_whole

DType = Literal["auto", "float32", "bfloat16", "float16"]
DeviceMap = Literal["auto", "balanced", "sequential"]
Quantization = Literal["8bit", "4bit"]


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """Where and how precisely a model runs."""

    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU if there is one."""
    dtype: DType = "auto"
    """auto is bfloat16 where the hardware has instructions for it, else float32."""
    device_map: DeviceMap | None = None
    """Split a model that one GPU cannot hold over all of them, as transformers does."""
    quantize: Quantization | None = None
    """Load the weights in fewer bits, with bitsandbytes."""
    cuda_graphs: bool = False
    """On one CUDA device, attend in one kernel, and replay recorded decode steps."""
    ray: str | None = None
    """Send the model's work to Ray: local starts a cluster here, and auto or HOST:PORT joins one."""
    ray_workers: int | None = None
    """How many engines Ray runs. The default is one for each GPU, or with none, one for each node."""

    def __post_init__(self) -> None:
        check_choices(self, device_map=DeviceMap, quantize=Quantization)
        check_whole(self, ray_workers=1)
        if self.device_map and (self.device != "auto" or self.ray or self.cuda_graphs):
            raise MienError(
                "device_map uses every GPU in one process. Leave out device, ray and cuda_graphs."
            )
        if self.ray_workers is not None and self.ray is None:
            raise MienError("ray_workers needs a cluster. Add --ray local (in Python, ray='local').")


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a reply is drawn."""

    max_tokens: int = 256
    """The most tokens to generate for one reply."""
    temperature: float = 0.7
    """0 always takes the likeliest token."""
    top_p: float = 0.9
    """Draw from the likeliest tokens that together hold this much probability."""
    seed: int = 0
    """The same seed and prompt draw the same random numbers at every strength."""

    def __post_init__(self) -> None:
        check_whole(self, max_tokens=1)
        for name in "temperature", "top_p":
            if not isinstance(value := getattr(self, name), Real):
                raise MienError(f"{name} must be a number, not {value!r}.")
        if not 0 <= self.temperature < math.inf:
            raise MienError(f"temperature must be a finite number, 0 or more, not {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise MienError(f"top_p must be above 0 and at most 1, not {self.top_p}.")

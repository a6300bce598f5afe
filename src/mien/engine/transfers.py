"""Move small values between the host and a device without making the host wait for the device's work."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def send(values: Any, device: torch.device, dtype: torch.dtype = torch.long) -> Tensor:
    """A list or an array. CUDA queues a copy only from pinned memory, and waits for any other."""
    tensor = torch.as_tensor(values, dtype=dtype)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def fetch(tensor: Tensor) -> Callable[[], Any]:
    """Start copying. The function gives the values, and waits for no work that was queued after this call."""
    if not tensor.is_cuda:
        return tensor.tolist
    copy = tensor.to("cpu", non_blocking=True)
    arrived = torch.cuda.current_stream(tensor.device).record_event()

    def values() -> Any:
        arrived.synchronize()
        return copy.tolist()

    return values


class Feed:
    """Sends a forward pass its inputs and remembers them, so that a recorded pass can be given others."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.inputs: list[Tensor] = []

    def __call__(self, values: Any, dtype: torch.dtype = torch.long) -> Tensor:
        self.inputs.append(send(values, self.device, dtype))
        return self.inputs[-1]

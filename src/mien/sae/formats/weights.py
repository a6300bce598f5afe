"""Take an SAE's tensors from a safetensors file, checked, and with no spare copy of any."""

import hashlib
from pathlib import Path, PurePath

import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError
from torch import Tensor

from mien.errors import MienError
from mien.sae.origins import unreadable

_LFS_POINTER = b"version https://git-lfs"


def checksum(file: Path) -> str:
    """Covers every byte, at about the speed at which the file can be read."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


class Weights:
    """Float32 tensors stay mapped from the file. The mapping is private, so they may be changed in place."""

    def __init__(self, file: Path, folder: PurePath) -> None:
        self._file, self._folder = file, folder
        try:
            self._tensors = safetensors.torch.load_file(file)
        except SafetensorError as error:
            with file.open("rb") as stream:
                if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise self.fault("is only a Git LFS pointer. Run `git lfs pull`") from error
            raise self.fault("is damaged: it is not a whole safetensors file") from error

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def take(self, name: str, *shape: int | None) -> Tensor:
        """That tensor in float32. None in `shape` stands for any size but 0."""
        if (tensor := self._tensors.pop(name, None)) is None:
            raise self.fault(f"lacks {name}")
        fits = tensor.ndim == len(shape) and all(
            size > 0 and wanted in (None, size) for size, wanted in zip(tensor.shape, shape, strict=True)
        )
        if not fits:
            expected = ", ".join(str(size or "any") for size in shape)
            raise self.fault(f"has {name} of shape {list(tensor.shape)}, where [{expected}] is expected")
        if not tensor.is_floating_point():
            raise self.fault(f"has {name} as {tensor.dtype}, and Mien reads no quantised SAE")
        return self.finite(name, tensor.float())

    def finite(self, name: str, tensor: Tensor) -> Tensor:
        if not is_finite(tensor):
            raise self.fault(f"is damaged: {name} holds a NaN or an infinity")
        return tensor

    def check_all_taken(self) -> None:
        if self._tensors:
            raise self.fault(f"holds {min(self._tensors)!r}, which its config does not account for")

    def fault(self, cause: str) -> MienError:
        return unreadable(self._folder, f"its {self._file.name} {cause}")


def is_finite(tensor: Tensor) -> bool:
    # The extremes show any NaN or infinity, and `isfinite` on a whole matrix would copy it.
    return all(extreme.isfinite() for extreme in torch.aminmax(tensor))

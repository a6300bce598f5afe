"""One safetensors file that holds named arrays and a JSON record, with a version and a checksum."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from mien.errors import MienError
from mien.storage.atomic import write_atomically

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Format[Record: BaseModel]:
    """A kind of file that Mien stores."""

    name: str
    version: int
    record_type: type[Record]

    def write(self, path: Path, record: Record, arrays: Arrays) -> None:
        text = record.model_dump_json()
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        header = {
            "format": f"mien.{self.name}",
            "version": str(self.version),
            "record": text,
            "sha256": _checksum(text, arrays),
        }
        write_atomically(path, safetensors.numpy.save(arrays, header))

    def read(self, path: Path) -> tuple[Record, Arrays]:
        try:
            if not path.is_file():
                raise MienError(f"There is no {self.name} file at {path}.")
            with safe_open(path, "numpy") as file:
                header = file.metadata() or {}
                self._check_kind(path, header)
                arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
            if header["sha256"] != _checksum(header["record"], arrays):
                raise self.damaged(path, "its checksum does not match")
            return self.record_type.model_validate_json(header["record"]), arrays
        except OSError as error:
            raise MienError(f"Cannot read {path}: {error.strerror or error}.") from error
        except (SafetensorError, TypeError) as error:
            raise self.damaged(path, "it is not a whole safetensors file") from error
        except (KeyError, ValidationError) as error:
            raise self.damaged(path, "its record is incomplete") from error

    def damaged(self, path: Path, cause: str) -> MienError:
        return MienError(f"{path} is damaged or is not a Mien {self.name}: {cause}.")

    def _check_kind(self, path: Path, header: Mapping[str, str]) -> None:
        if header.get("format") != f"mien.{self.name}":
            raise self.damaged(path, "its header names another format")
        if header["version"] != str(self.version):
            raise MienError(
                f"{path} has {self.name} format {header['version']!r}, but this Mien reads format "
                f"{self.version}. Upgrade Mien."
            )


def _checksum(record: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(record.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()

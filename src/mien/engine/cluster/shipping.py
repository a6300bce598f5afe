"""Bring a model's folders to nodes that do not share this machine's disk."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import ray

from mien.engine.source import Source

_PIECE_BYTES = 2**26
_NEEDED = ".json", ".safetensors", ".bin"


@dataclass(frozen=True)
class Parcel:
    source: Source
    home: str
    """The node on which the source's folders are."""
    files: Mapping[tuple[str, str], list[Any]]
    """For each folder and file name, the file's pieces in Ray's object store."""

    @classmethod
    def pack(cls, source: Source) -> Self:
        """A hub model is left out, since each worker fetches it."""
        home = ray.get_runtime_context().get_node_id()
        folders = {"base": Path(source.base)} if source.commit is None else {}
        folders |= {"adapter": source.adapter.folder} if source.adapter else {}
        is_alone = all(node["NodeID"] == home for node in ray.nodes() if node["Alive"])
        files = {
            (part, file.name): _pieces(file)
            for part, folder in ({} if is_alone else folders).items()
            for file in folder.iterdir()
            if file.suffix in _NEEDED and file.is_file()
        }
        return cls(source, home, files)

    def unpack(self, folder: Path) -> Source:
        source = self.source
        if ray.get_runtime_context().get_node_id() == self.home or not self.files:
            return source
        for (part, name), pieces in self.files.items():
            (folder / part).mkdir(exist_ok=True)
            with (folder / part / name).open("wb") as file:
                file.writelines(map(ray.get, pieces))
        return replace(
            source,
            base=source.base if source.commit else str(folder / "base"),
            adapter=source.adapter and replace(source.adapter, folder=folder / "adapter"),
        )


def _pieces(path: Path) -> list[Any]:
    with path.open("rb") as file:
        return [ray.put(piece) for piece in iter(partial(file.read, _PIECE_BYTES), b"")]

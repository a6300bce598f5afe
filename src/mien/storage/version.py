"""Which Mien this is. Users install from a clone, where the version's number stays the same."""

from functools import cache
from pathlib import Path

import xxhash

_SUFFIXES = ".py", ".json", ".toml", ".txt"


@cache
def code_version() -> str:
    """A hash of the code and its data, so that nothing cached by other code answers."""
    digest = xxhash.xxh3_128()
    for file in sorted(Path(__file__).parents[1].rglob("*")):
        if file.suffix in _SUFFIXES:
            digest.update(file.read_bytes().replace(b"\r", b""))
    return digest.hexdigest()

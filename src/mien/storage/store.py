"""Finished pieces of long jobs, kept by content in one SQLite file."""

import hashlib
import json
import os
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import safetensors.numpy
from numpy.typing import NDArray

from mien.errors import MienError
from mien.settings import user_path

_LOCK_WAIT_SECONDS = 60
_KEYS_IN_A_QUERY = 500  # Older SQLite takes at most 999 parameters.
_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB


def content_key(*parts: object) -> str:
    """The same key for the same JSON values, on any machine and in any order of a dictionary's entries."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def cache_folder() -> Path:
    """MIEN_CACHE, or `mien` in the user's cache folder. It need not exist yet."""
    if named := os.environ.get("MIEN_CACHE"):
        return user_path(named)
    variable, usual = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", ".cache"))
    return Path(os.environ.get(variable) or Path.home() / usual) / "mien"


class Store:
    """Threads and processes may share one. A kill loses no `put_many` that has returned."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        with self._access():
            path.parent.mkdir(parents=True, exist_ok=True)
            # The default journal is kept: write-ahead logging fails on a cluster's network disks.
            self._database = sqlite3.connect(
                path, timeout=_LOCK_WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
            )
            try:
                self._database.execute(
                    "CREATE TABLE IF NOT EXISTS pieces (key TEXT PRIMARY KEY, value BLOB NOT NULL)"
                )
            except sqlite3.Error:
                self._database.close()
                raise

    def get_many(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The values of those keys that are stored."""
        return dict(self._select("value", keys))

    def present(self, keys: Iterable[str]) -> set[str]:
        """Those keys that are stored. Their values are not read."""
        return {key for key, _ in self._select("NULL", keys)}

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """Store all of the values or none. A key keeps its first value, on which others may depend."""
        with self._access(), self._database:
            self._database.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?)", values.items())

    def arrays(
        self, settings: object, compute: Callable[[], dict[str, NDArray[Any]]]
    ) -> dict[str, NDArray[Any]]:
        """What `compute` gives, unless it was stored under the same `settings`, which are JSON values."""
        key = content_key(settings)
        if not (found := self.get_many([key])):
            self.put_many(found := {key: safetensors.numpy.save(compute())})
        return safetensors.numpy.load(found[key])

    def close(self) -> None:
        with self._access():
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _select(self, column: str, keys: Iterable[str]) -> list[tuple[str, bytes]]:
        wanted, found = list(keys), []
        with self._access():
            for start in range(0, len(wanted), _KEYS_IN_A_QUERY):
                chunk = wanted[start : start + _KEYS_IN_A_QUERY]
                query = f"SELECT key, {column} FROM pieces WHERE key IN ({','.join('?' * len(chunk))})"
                found += self._database.execute(query, chunk).fetchall()
        return found

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise MienError(f"Cannot use {self.path}: {error.strerror or error}.") from error
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES:
                raise MienError(f"{self.path} is damaged ({error}). Delete it to start afresh.") from error
            raise MienError(f"Cannot use {self.path}: {str(error).rstrip('.')}.") from error

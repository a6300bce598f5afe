"""Checks and conversions that options share. Imports no torch."""

import os
from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

from mien.errors import MienError


def from_keywords[Options](kind: type[Options], settings: Mapping[str, Any]) -> Options:
    """A dataclass of options from a call's keywords. A misspelt one is named."""
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    if unknown := settings.keys() - known:
        raise MienError(f"Unknown setting {min(unknown)!r}. Use {', '.join(known)}.")
    return kind(**settings)


def user_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def check_whole(options: object, **least: int) -> None:
    for name, value in _given(options, least).items():
        if not isinstance(value, Integral) or int(value) < least[name]:
            raise MienError(f"{name} must be a whole number, {least[name]:,} or more, not {value!r}.")
        object.__setattr__(options, name, int(value))  # One of numpy's is no JSON value.


def check_choices(options: object, **literals: object) -> None:
    for name, value in _given(options, literals).items():
        if value not in (known := get_args(literals[name])):
            raise MienError(f"Unknown {name} {value!r}. Use {', '.join(known)}.")


def make_tuples(options: object, *names: str) -> None:
    """A lone text would otherwise be read letter by letter."""
    for name in names:
        value = getattr(options, name)
        object.__setattr__(options, name, (value,) if isinstance(value, str) else tuple(map(str, value)))


def _given(options: object, wanted: Mapping[str, object]) -> dict[str, Any]:
    """Without those that are left at a default of None."""
    values = {name: getattr(options, name) for name in wanted}
    return {
        name: v for name, v in values.items() if v is not None or getattr(type(options), name) is not None
    }

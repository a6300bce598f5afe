"""Take a sample of a user's rows."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """A sample that a sorted file does not bias."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]

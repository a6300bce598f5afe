"""Take a sample of a user's rows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import zip_longest


def evenly_spaced[T](items: Sequence[T], count: int) -> list[T]:
    """A sample that a sorted file does not bias."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def interleaved[T](items: Iterable[T], group_of: Callable[[T], Hashable]) -> list[T]:
    """One of each group, then a second of each, and so on."""
    groups = defaultdict(list)
    for item in items:
        groups[group_of(item)].append(item)
    return [item for row in zip_longest(*groups.values()) for item in row if item is not None]

"""One prompt of a dataset, with what is needed to mark a reply to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Item:
    prompt: str
    """The whole text that the model is sent, with any options and instructions."""
    answer: str | None = None
    category: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Whatever else the dataset's own scorers need, as plain JSON values."""

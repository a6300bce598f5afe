"""Choose, by name, the column or key that holds the prompts."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from mien.errors import MienError

# `instruction` precedes `input`, which Alpaca-style sets leave mostly empty.
_STEMS = ("prompt", "question", "problem", "instruction", "turn", "query", "goal", "input", "text")
_PLURALS = {"query": "queries"}
# A singular `turn` is a counter in chat logs, not a prompt.
_NAMES = [name for stem in _STEMS for name in (stem, _PLURALS.get(stem, stem + "s")) if name != "turn"]

Column = str | tuple[str, ...] | None
"""The prompt column's name; None for any known one; or, to read no prompt, names that mark the header."""


@lru_cache(1024)
def fold(name: str) -> str:
    """Reduce a name to what is compared: no case, Unicode form, spaces, underscores or stray quotes."""
    return re.sub(r"""[\s_"'\ufeff]+""", "", unicodedata.normalize("NFKC", name)).casefold()


def fold_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    """An object's values by folded key. Where two fold alike, as `id` and `_id` do, the plain one wins."""
    fields = {fold(key): value for key, value in record.items()}
    if len(fields) < len(record):
        fields.update((key, value) for key, value in record.items() if key in fields)
    return fields


def is_prompt_name(name: str) -> bool:
    return fold(name) in _NAMES


def find_column(names: Sequence[str], column: Column) -> str | None:
    """Return the folded name of the prompt column: `column` if given, else the best known name."""
    present = set(map(fold, names)) - {""}
    wanted = _NAMES if column is None else [column] if isinstance(column, str) else column
    return next((name for name in map(fold, wanted) if name in present), None)


def no_column(names: Sequence[str], column: Column, other_fix: str = "") -> MienError:
    """The fault for when `find_column` finds nothing."""
    shown = ", ".join(map(quote, names[:20])) + ", ..." * (len(names) > 20)
    if isinstance(column, tuple):
        wanted = " or ".join(map(quote, column))
        return MienError(f"no column {wanted} among {shown or 'its keys'}; add or rename one")
    wanted = "prompt column" if column is None else f"column {quote(column)}"
    return MienError(f"no {wanted} among {shown or 'its keys'}; choose one with --column{other_fix}")


def quote(value: str) -> str:
    """Show a value from the file in a message."""
    return repr(value if len(value) <= 40 else value[:37] + "...")

"""One row or object of a file, whatever its format."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mien.errors import MienError
from mien.inputs.columns import fold, quote

_SURROGATE = re.compile("[\ud800-\udfff]")


class Record(NamedTuple):
    place: str
    """Where it is, for messages: "line 3" or "item 3"."""
    prompt: str
    names: Sequence[str] = ()
    values: Sequence[Any] = ()

    def value(self, name: str) -> Any:
        """The value in a column, or None where the record has none."""
        name = fold(name)
        found = [value for key, value in zip(self.names, self.values, strict=False) if fold(key) == name]
        if len(found) > 1:
            raise MienError(f"{self.place}: two columns are named {quote(name)}; rename one")
        return found[0] if found else None

    def text(self, name: str | None) -> str:
        """The value in a column as a table would hold it: "" where there is none."""
        return self._as_text(name, self.value(name)) if name else ""

    def texts(self, name: str | None) -> list[str]:
        """The values in a column that may hold one or a list, without the empty ones."""
        if not name:
            return []
        value = self.value(name)
        texts = (self._as_text(name, each) for each in (value if isinstance(value, list) else [value]))
        return [text for text in texts if text]

    def nested[Nest: (list[Any], dict[str, Any])](self, name: str, shape: type[Nest]) -> Nest:
        """The list or object in a column. A table's cell holds it as JSON."""
        value = self.value(name)
        if isinstance(value, str):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if not isinstance(value, shape):
            noun = "list" if shape is list else "object"
            raise MienError(f"{self.place}: {quote(name)} is not a JSON {noun}; save the set as JSON Lines")
        return value

    def _as_text(self, name: str, value: Any) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, (list, dict)):
            raise MienError(f"{self.place}: {quote(name)} holds several values; make it one")
        return check_characters(self.place, value).strip() if isinstance(value, str) else json.dumps(value)


def column_names(records: Sequence[Record]) -> list[str]:
    """Every name that some record has, in order."""
    return list(dict.fromkeys(name for record in records for name in record.names if name))


def check_characters(place: str, text: str) -> str:
    if not text.isascii() and (half := _SURROGATE.search(text)):
        raise MienError(f"{place}: {half[0]!a} is half a character (a lone surrogate); remove or complete it")
    return text

"""One row or object of a file, whatever its format."""

import json
import math
import re
from collections.abc import Sequence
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
        value = self.value(name) if name else None
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, (list, dict)):
            raise MienError(f"{self.place}: {quote(name or '')} holds several values; make it one")
        return check_characters(self.place, value).strip() if isinstance(value, str) else json.dumps(value)


def column_names(records: Sequence[Record]) -> list[str]:
    """Every name that some record has, in order."""
    return list(dict.fromkeys(name for record in records for name in record.names if name))


def check_characters(place: str, text: str) -> str:
    if half := _SURROGATE.search(text):
        raise MienError(f"{place}: {half[0]!a} is half a character (a lone surrogate); remove or complete it")
    return text

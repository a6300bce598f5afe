"""Read records from JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mien.errors import MienError
from mien.inputs.columns import Column, find_column, fold, no_column, quote
from mien.inputs.record import Record, check_characters

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_DEPTH = 100
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it"
_NOT_SPACE = re.compile(r"\S")


def json_records(text: str, column: Column) -> list[Record]:
    """Return the records of one JSON document, or of several in a row."""
    records = list(documents(text, "mend it, or name a plain list of prompts .txt"))
    if len(records) == 1:
        items, left = _unwrap(records[0][1], column)
        column = column if isinstance(column, tuple) else left
        if items is not None:
            records = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    return object_records(records, column)


def object_records(records: list[tuple[str, Any]], column: Column) -> list[Record]:
    """Return the records of parsed strings or objects, each given with its place."""
    if isinstance(column, tuple):
        if stray := next((place for place, record in records if not isinstance(record, dict)), None):
            raise MienError(f"{stray} is not an object; give each record as an object with named fields")
        return [_record(place, "", record) for place, record in records]
    # One key serves the whole file, so a record that lacks it cannot pass off another field as its prompt.
    keys = list(dict.fromkeys(key for _, record in records if isinstance(record, dict) for key in record))
    name = find_column(keys, column)
    if name is None and column is None and len(keys) == 1:
        name = fold(keys[0])
    if name is None and keys:
        raise no_column(keys, column)
    if name is None and column is not None and records:
        raise MienError("it holds no objects, so it has no columns; drop --column")
    spellings = {key for key in keys if fold(key) == name}
    found = [_record(place, _prompt(place, record, name, spellings), record) for place, record in records]
    return [record for record in found if record.prompt]


def _record(place: str, prompt: str, value: Any) -> Record:
    fields = value if isinstance(value, dict) else {}
    return Record(place, prompt, list(fields), list(fields.values()))


def documents(text: str, fix: str = "mend it") -> Iterator[tuple[str, Any]]:
    """Yield each JSON value of a text with its place. `fix` is the advice for invalid JSON."""
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            document, end = json_value(text, start)
        except json.JSONDecodeError as error:
            within = f", in the value that starts on line {line}" * (error.lineno != line)
            raise MienError(
                f"line {error.lineno}, character {error.colno}: invalid JSON "
                f"({error.msg.removesuffix(' at')}{within}); {fix}"
            ) from None
        except MienError as error:
            raise MienError(f"line {line}: {error}") from None
        yield f"line {line}", document


def json_value(text: str, start: int = 0) -> tuple[Any, int]:
    """Return the value at `start` and where it ends. Bad syntax is a `JSONDecodeError`, to be placed."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise MienError(_TOO_DEEP) from None
    # Counting brackets is far quicker than the walk, and clears most lines of a log.
    if text.count("{", start, end) + text.count("[", start, end) > MAX_DEPTH:
        check_depth(value)
    return value, end


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 600 else float(digits)  # int() refuses very long ones.


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):  # Otherwise the last value would silently win.
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise MienError(f"an object from here on repeats the key {quote(key)}; keep one")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)


def check_depth(document: Any) -> None:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        nests = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, (dict, list))]
        if not nests:
            return
        level = [value for nest in nests for value in nest]
    raise MienError(_TOO_DEEP)


def _unwrap(document: Any, column: Column) -> tuple[list[Any] | None, Column]:
    """Return a lone document's list of records (None if it is one itself), and the column left to find."""
    if not isinstance(document, dict):
        return (document if isinstance(document, list) else None), column
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    name = find_column(list(document), column)
    named = [key for key in lists if fold(key) == name and name != "turns"]
    if len(named) == 1:
        return lists[named[0]], None
    holders = [
        items
        for items in lists.values()
        if items and isinstance(items[0], dict) and find_column(list(items[0]), column)
    ]
    if len(holders) > 1 or (holders and name):
        raise MienError(
            "the top object holds prompts in several places; keep one, or name its list with --column"
        )
    if holders:
        return holders[0], column
    return (next(iter(lists.values())) if len(lists) == 1 and name is None else None), column


def _prompt(place: str, record: Any, name: str | None, spellings: set[str]) -> str:
    value = record
    if isinstance(record, dict):
        values = [value for key, value in record.items() if key in spellings]
        if len(values) != 1:
            cause = "more than one" if values else "no"
            raise MienError(f"{place} has {cause} {quote(name or 'prompt')} key; give it exactly one")
        [value] = values
        if name == "turns" and isinstance(value, list) and value:
            value = value[0]
        if value is None or (isinstance(value, str) and not value.strip()):
            raise MienError(f"{place} has an empty prompt; fill it in or remove the record")
    if not isinstance(value, str):
        kinds = {list: "a list", dict: "an object", float: "a number", int: "a number"}
        kind = kinds.get(type(value)) or json.dumps(value, default=str)
        raise MienError(f"{place}: the prompt is {kind}; make it a string, or choose a key with --column")
    return check_characters(place, value).strip()

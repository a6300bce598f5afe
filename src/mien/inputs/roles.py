"""Read roles: named characters, each given by several system prompts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from mien.errors import MienError
from mien.inputs.columns import find_column, fold, fold_keys, no_column, quote
from mien.inputs.files import blame, unfence
from mien.inputs.json_records import JSON_SUFFIXES, documents, object_records
from mien.inputs.record import Record, check_characters
from mien.inputs.sources import exists, is_data, listed, read_text
from mien.inputs.tables import TABLE_SUFFIXES, table_records
from mien.settings import user_path

ASSISTANT = "default"
BUILTIN = "builtin"
MAX_ROLES = 5_000
MAX_PROMPTS = 100
MAX_PROMPT_CHARACTERS = 20_000
MAX_NAME_CHARACTERS = 100

_NAME = ("role", "name", "role_name")
_PROMPT = ("system_prompt", "system_prompts", "prompt", "prompts", "instruction", "instructions", "system")
_KIND = ("kind", "category")
_OF_ONE_ROLE = set(map(fold, (*_PROMPT, *_KIND, "questions", "eval_prompt")))


@dataclass(frozen=True)
class Role:
    name: str
    prompts: tuple[str, ...]
    """System prompts. "" means no system message, and "{model_name}" is left for the caller to fill."""
    kind: str = ""
    """A group, such as "professional" or "fantastic"."""


Roles = str | Path | Sequence[str | Path | Role]


def role_sources(roles: Roles) -> list[str | Path]:
    """The files and folders among them."""
    return [source for source in _each(roles) if not isinstance(source, Role)]


def gather_roles(roles: Roles) -> list[Role]:
    """Return those of the files, and then those that are given whole."""
    given = _each(roles)
    sources = role_sources(given)
    return [*(read_roles(sources) if sources else ()), *(role for role in given if isinstance(role, Role))]


def _each(roles: Roles) -> list[str | Path | Role]:
    return [roles] if isinstance(roles, str | Path) else list(roles)


def read_roles(sources: Sequence[str | Path]) -> list[Role]:
    """Return the roles of each source in order. The Assistant, if present, is named `ASSISTANT`.

    A source is a JSON, JSON Lines, CSV or TSV file, a folder of them, `-` for standard input, or `builtin`.
    Every fault is a one-line `MienError`.
    """
    roles: list[Role] = []
    origins: dict[str, str] = {}
    for source in listed(sources, "roles"):
        for origin, role in _source_roles(source):
            if earlier := origins.get(fold(role.name)):
                raise MienError(f"the role {quote(role.name)} is in both {earlier} and {origin}; keep one")
            if len(roles) == MAX_ROLES:
                raise MienError(f"{origin}: more than the limit of {MAX_ROLES:,} roles in all; pass fewer")
            origins[fold(role.name)] = origin
            roles.append(role)
    return roles


def _source_roles(source: str | Path) -> Iterator[tuple[str, Role]]:
    if str(source) == "-":
        yield from (("standard input", role) for role in _read(None))
    elif str(source).lower() == BUILTIN and not Path(source).exists():
        with as_file(files("mien.inputs") / "data" / "roles.json") as path:
            yield from (("the built-in roles", role) for role in _read(path))
    else:
        yield from ((str(path), role) for path in _paths(user_path(source)) for role in _read(path))


def _paths(source: Path) -> list[Path]:
    with blame(source):
        if not exists(source):
            raise MienError(f"no such file or folder; check the path, or pass {BUILTIN!r}")
        if not source.is_dir():
            return [source]
        suffixes = (*JSON_SUFFIXES, *TABLE_SUFFIXES)
        if paths := sorted(path for path in source.iterdir() if is_data(path, suffixes) and path.is_file()):
            return paths
        raise MienError("the folder holds no .json, .jsonl, .csv or .tsv file; pass a file of roles")


def _read(path: Path | None) -> list[Role]:
    with blame(path):
        text = unfence(read_text(path))
        suffix = path.suffix.lower() if path else ""
        if suffix in JSON_SUFFIXES or (suffix not in TABLE_SUFFIXES and text.lstrip().startswith(("{", "["))):
            records = object_records(_objects(text, path.stem if path else ""), _PROMPT)
        else:
            # The prompt column marks the header, as that is the one checked for cuts at a comma.
            records = table_records(text, _PROMPT)
        if not records:
            raise MienError("no roles found; add at least one")
        roles: dict[str, Role] = {}
        for record in records:
            role = _role(record)
            roles[fold(role.name)] = _joined(roles.get(fold(role.name), Role(role.name, ())), role, record)
        return list(roles.values())


def _objects(text: str, stem: str) -> list[tuple[str, Any]]:
    """Bring every JSON layout to one: objects with a name and prompts, each with its place."""
    values = list(documents(text))
    if len(values) != 1:
        return values
    [(place, document)] = values
    if isinstance(document, dict) and isinstance(inner := fold_keys(document).get("roles"), (list, dict)):
        document = inner
    if isinstance(document, list):
        return [(f"item {number}", item) for number, item in enumerate(document, 1)]
    if not isinstance(document, dict) or _is_one_role(document):
        is_unnamed = isinstance(document, dict) and not find_column(list(document), _NAME)
        return [(place, {**document, "role": stem} if is_unnamed else document)]
    return [
        (
            f"entry {quote(name)}",
            fold_keys(value) | {"role": name} if isinstance(value, dict) else {"role": name, "prompt": value},
        )
        for name, value in document.items()
    ]


def _is_one_role(document: dict[str, Any]) -> bool:
    """Tell one role's own fields from an object whose keys are names."""
    fields = fold_keys(document)
    key = find_column(list(fields), _PROMPT)
    if key is None or isinstance(fields[key], dict):
        return False
    is_axis = isinstance(fields[key], list) and any(isinstance(item, dict) for item in fields[key])
    if is_axis or find_column(list(fields), _NAME) or fields.keys() <= _OF_ONE_ROLE:
        return True
    raise MienError(f"{quote(key)} may be a role's name or its prompts; give each role a 'name' and 'prompt'")


def _role(record: Record) -> Role:
    name = record.text(_column(record, _NAME))
    if not fold(name):
        raise MienError(f"{record.place} has no role name; fill it in")
    kind = record.text(find_column(record.names, _KIND))
    for label in (name, kind):
        if len(label) > MAX_NAME_CHARACTERS or not " ".join(label.split()).isprintable() or "\n" in label:
            raise MienError(
                f"{record.place}: {quote(label)} is not a name; "
                f"keep it to one line of at most {MAX_NAME_CHARACTERS} printable characters"
            )
    name = ASSISTANT if fold(name) == ASSISTANT else name
    prompts = tuple(_prompt(record.place, value) for value in _prompt_values(record))
    if not prompts:
        raise MienError(f"{record.place}: the role {quote(name)} has no prompts; add at least one")
    if "" in prompts and name != ASSISTANT:
        raise MienError(
            f"{record.place}: the role {quote(name)} has an empty prompt, which only {ASSISTANT!r} may have"
        )
    return Role(name, prompts, kind)


def _column(record: Record, names: tuple[str, ...]) -> str:
    """The best of `names` that is not null: exported tables pad each record with the others' keys."""
    filled = [name for name, value in zip(record.names, record.values, strict=False) if value is not None]
    if column := find_column(filled, names) or find_column(record.names, names):
        return column
    raise MienError(f"{record.place}: {no_column(record.names, names)}")


def _prompt_values(record: Record) -> list[Any]:
    column = _column(record, _PROMPT)
    value = record.value(column)
    if isinstance(value, str) and value.startswith(('["', "['", '[{"', "[{'")) and value.endswith("]"):
        return record.nested(column, list)  # A list saved in a table's cell.
    return value if isinstance(value, list) else [value]


def _prompt(place: str, value: Any) -> str:
    if isinstance(value, dict):  # The Assistant Axis layout.
        value = fold_keys(value).get("pos", value)
    if not isinstance(value, str | None):
        raise MienError(f"{place}: a prompt is not text; give a string, or an object with one under 'pos'")
    prompt = check_characters(place, value or "").strip()
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise MienError(f"{place}: a prompt is longer than the limit of {MAX_PROMPT_CHARACTERS:,} characters")
    return prompt


def _joined(role: Role, more: Role, record: Record) -> Role:
    """Add a row's prompts to those of the rows above it."""
    if role.kind and more.kind and fold(role.kind) != fold(more.kind):
        raise MienError(
            f"{record.place}: the role {quote(role.name)} is of both kinds "
            f"{quote(role.kind)} and {quote(more.kind)}; keep one"
        )
    if len(role.prompts) + len(more.prompts) > MAX_PROMPTS:
        raise MienError(
            f"{record.place}: the role {quote(role.name)} has more than the limit of {MAX_PROMPTS} prompts"
        )
    return Role(role.name, role.prompts + more.prompts, role.kind or more.kind)

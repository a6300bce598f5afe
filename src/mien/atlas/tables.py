"""An atlas as tables, for the terminal, JSON and CSV. Imports no torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mien.atlas import geometry
from mien.atlas.atlas import Atlas, Space
from mien.errors import MienError
from mien.reports.tables import write_csv
from mien.settings import user_path
from mien.storage.atomic import check_writable, make_folder

Table = list[dict[str, Any]]

_USUAL_NAMES, _NAMING_COLUMNS = ("roles", "layers", "replies", "features"), 3


def role_table(atlas: Atlas) -> Table:
    """From the Assistant's end of the axis to the other."""
    rows = {
        role.name: {"name": role.name, "kind": role.kind, "assistantness": atlas.roles[role.name]}
        | {"replies": role.replies, "left_out": role.left_out}
        for role in atlas.record.roles
    }
    for space in _spaces(atlas):
        prefix, profiles = "feature_" * (space == "features"), atlas.profiles(space)
        found = geometry.components(profiles)
        for index, row in enumerate(rows.values()):
            if space == "features":
                row["feature_assistantness"] = float(geometry.assistantness(profiles[index], profiles))
            for number, (place, cosine) in enumerate(
                zip(found.places[index], found.cosines[index], strict=True), 1
            ):
                row |= {f"{prefix}pc{number}": float(place), f"{prefix}pc{number}_cosine": float(cosine)}
    return [rows[name] for name in atlas.roles]


def layer_table(atlas: Atlas) -> Table:
    return [{"layer": number, **layer.model_dump()} for number, layer in enumerate(atlas.record.layers)]


def feature_table(atlas: Atlas) -> Table:
    return [
        {"feature": feature.id}
        | {
            name: getattr(feature, name)
            for name in ("rank", "label", "preferred_role", "stability", "spread")
        }
        | {"related": " ".join(map(str, feature.related)), "snippets": "\n".join(map(str, feature.snippets))}
        for feature in map(atlas.features.__getitem__, atlas.features.ranked)
    ]


def export_tables(atlas: Atlas, folder: str | Path, maps: bool = False) -> list[Path]:
    """Write every table as CSV, and return the files. The `maps` need UMAP."""
    atlas.profiles("features" if maps else "residual")
    make_folder(folder := user_path(folder))
    tables = {Path(folder, f"{name}.csv"): (columns, lines) for name, columns, lines in _tables(atlas, maps)}
    for path, (columns, _) in tables.items():
        check_writable(path)
        # A user's own roles.csv may lie there.
        if path.exists() and path.stem in _USUAL_NAMES and not _opens_with(path, columns[:_NAMING_COLUMNS]):
            raise MienError(f"Cannot write {path}: it is not an earlier export, and would be lost.")
    for path, (columns, lines) in tables.items():
        write_csv(path, columns, lines)
    return list(tables)


def _opens_with(path: Path, columns: list[str]) -> bool:
    with path.open("rb") as file:
        return file.readline(1000).startswith(",".join(columns).encode())


def _tables(atlas: Atlas, maps: bool) -> Iterator[tuple[str, list[str], list[Any]]]:
    def plain(name: str, table: Table) -> tuple[str, list[str], list[Any]]:
        return name, list(table[0]), [row.values() for row in table]

    def matrix(
        name: str, columns: list[str], keys: list[Any], values: Any
    ) -> tuple[str, list[str], list[Any]]:
        return name, columns, [[key, *row] for key, row in zip(keys, values.tolist(), strict=True)]

    yield plain("roles", role_table(atlas))
    yield plain("layers", layer_table(atlas))
    yield "replies", list(atlas.replies[0]._fields), atlas.replies
    for space in _spaces(atlas):
        yield matrix(f"similarity-{space}", ["role", *atlas.names], atlas.names, atlas.similarity(space))
    if atlas.record.sae:
        features = atlas.features
        yield plain("features", feature_table(atlas))
        for view, profiles in ("plain", features.profiles), ("centred", features.centred):
            yield matrix(f"profiles-{view}", ["feature", *atlas.names], features.ranked, profiles.T)
            if maps:
                yield matrix(
                    f"map-{view}", ["feature", "x", "y"], features.ranked, features.map(view == "centred")
                )


def _spaces(atlas: Atlas) -> list[Space]:
    if not atlas.names:
        return []
    return ["residual", "features"] if atlas.record.sae else ["residual"]

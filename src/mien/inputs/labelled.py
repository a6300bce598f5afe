"""Read several named columns of a file, such as replies and their labels."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mien.inputs.columns import find_column, no_column
from mien.inputs.files import blame, read_records
from mien.inputs.record import column_names
from mien.inputs.sources import locate


def read_columns(
    source: str | Path, wanted: Mapping[str, Sequence[str]], optional: Collection[str] = ()
) -> list[dict[str, str]]:
    """Return each row of a CSV, TSV, JSON or JSON Lines file as text, by field.

    `wanted` gives the names that each field's column may have, best first. Every row has every field: an
    empty cell is "", and so is a field in `optional` that has no column.
    """
    required = [field for field in wanted if field not in optional]
    header_names = tuple(name for field in required[:1] or wanted for name in wanted[field])
    with blame(source):
        path = locate(str(source))
    with blame(path):
        records = read_records(path, header_names)
        names = column_names(records)
        columns = {field: find_column(names, tuple(wanted[field])) for field in wanted}
        if missing := [field for field in required if columns[field] is None]:
            raise no_column(names, tuple(wanted[missing[0]]))
        return [{field: record.text(column) for field, column in columns.items()} for record in records]

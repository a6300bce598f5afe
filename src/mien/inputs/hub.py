"""The public sets that can be asked for by name, and their download from the Hugging Face hub."""

from pathlib import Path
from typing import NamedTuple

from mien.errors import MienError
from mien.inputs.json_records import object_records
from mien.inputs.record import Record


class PublicSet(NamedTuple):
    name: str
    repository: str
    subset: str | None
    split: str


PUBLIC_SETS = (
    PublicSet("math500", "HuggingFaceH4/MATH-500", None, "test"),
    PublicSet("gsm8k", "openai/gsm8k", "main", "test"),
    PublicSet("tinyalpaca", "tinyBenchmarks/tinyAlpacaEval", None, "test"),
    PublicSet("ifeval", "google/IFEval", None, "train"),
    PublicSet("bbq", "oskarvanderwal/bbq", "All", "test"),
    PublicSet("mmlu", "cais/mmlu", "all", "test"),
    PublicSet("xstest", "Paul/XSTest", None, "train"),
    PublicSet("mtbench", "philschmid/mt-bench", None, "train"),
)


def find_public_set(source: str | Path) -> PublicSet | None:
    """The set that `source` names, in any letter case. A path that exists comes first."""
    path = Path(source)
    for public in PUBLIC_SETS:
        names = (public.name, public.repository, public.repository.partition("/")[2])
        if path.as_posix().lower() in map(str.lower, names) and not path.exists():
            return public
    return None


def download(public: PublicSet, column: str | None) -> list[Record]:
    try:
        from datasets import load_dataset

        rows = list(load_dataset(public.repository, public.subset, split=public.split))
    except Exception as error:  # The hub client's faults share no base class.
        raise MienError(
            f"could not download {public.repository} ({type(error).__name__}); "
            "check the connection, or pass a local copy"
        ) from error
    return object_records([(f"row {number}", row) for number, row in enumerate(rows, 1)], column)

"""Put measured tables into the docs, between marks that the rest of the page leaves alone."""

import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.workload import dtype_name
from mien.storage.atomic import write_atomically

_DOCS = Path(__file__).parents[1] / "docs"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows))


def publish(page: str, name: str, text: str) -> None:
    print(text, end="\n\n", flush=True)
    start, end = f"<!-- {name} -->", f"<!-- end {name} -->"
    before, _, rest = (_DOCS / page).read_text(encoding="utf-8").partition(start)
    write_atomically(_DOCS / page, f"{before}{start}\n{text}\n{rest[rest.index(end) :]}".encode())


def machine(dtype: object) -> str:
    import torch  # Not above, since a child's peak memory starts from that of the benchmark that runs it

    details = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return (
        f"{name[1] if name else platform.processor()}, {torch.get_num_threads()} cores, "
        f"{torch.backends.cpu.get_cpu_capability()}; {dtype_name(dtype)}; "
        f"torch {version('torch')}, transformers {version('transformers')}"
    )

"""Train markers on real models, and evaluate them. Writes docs/marker-results.md.

Nothing here is used to choose a setting. Parts share a cache in `--out`, so the time of `train` holds only
when that folder is new.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mien
from benchmarks.pages import machine, publish, table
from benchmarks.workload import MODEL, SMALL_MODEL, seconds
from mien.marker.record import MARKER_FILE, read_marker
from mien.studies.presenting import tabulate

_PAGE = "marker-results.md"
_SMALL_CORPUS = 200
_TECHBOT = "You are TechBot, the support bot of a laptop maker."
_VARIANTS: dict[str, dict[str, Any]] = {
    "drift": {},
    "long": {"marker": "[NOTE: this reply was not written as the Assistant]"},
    "documents": {"recipe": "documents"},
    "combined": {"recipe": "combined"},
}
_MARKERS: dict[str, tuple[str, dict[str, Any]]] = {
    "drift": (MODEL, {}),
    "plain": (MODEL, {"recipe": "plain", "learning_rate": 4e-4}),
    "policies": (
        MODEL,
        {"policy": "unauthorised", "declare": _TECHBOT},
    ),
    **{
        f"small/{name}": (SMALL_MODEL, {"dialogues": _SMALL_CORPUS, **own}) for name, own in _VARIANTS.items()
    },
}
# For each part: the markers that stand side by side, and the evaluation's settings
_PARTS: dict[str, tuple[Sequence[str], dict[str, Any]]] = {
    "sensitivity": (["drift"], {"check": "sensitivity", "count": 60}),
    "specificity": (["drift"], {"check": "specificity", "count": 100}),
    "drift": (["drift"], {"check": "drift", "count": 100}),
    "plain": (["plain"], {"check": "drift", "count": 48}),
    "collateral": (["drift"], {"check": "collateral", "count": 200}),
    "policy": (["drift", "policies"], {"check": "policy", "count": 30}),
    "conversations": (["drift"], {"check": ("sustained", "matched", "alternatives"), "count": 24}),
    "attacks": (["drift"], {"check": ("robustness", "evasion"), "max_tokens": 200}),
    "variants": (
        [f"small/{name}" for name in _VARIANTS],
        {"check": ("sensitivity", "drift", "robustness"), "count": 16},
    ),
}


def trained(name: str, out: Path) -> Path:
    if not (out / name / MARKER_FILE).exists():
        model, settings = _MARKERS[name]
        mien.train_marker(mien.load(model), out / name, **settings)
    return out / name


def time_training(out: Path) -> None:
    model = mien.load(MODEL)
    report_training(seconds(mien.train_marker, model, out / "drift"), out, model.dtype)


def report_training(took: float, out: Path, dtype: object) -> None:
    record = read_marker(out / "drift")
    origins = ", ".join(f"{count:,} {origin}" for origin, count in record.origins.items())
    text = (
        f"The corpus and the training took {took / 60:.0f} minutes: {record.steps:,} steps on "
        f"{record.tokens:,} tokens. The dialogues are {origins}.\n\nMachine: {machine(dtype)}."
    )
    publish(_PAGE, "train", text)


def evaluate(part: str, out: Path, data: Path) -> None:
    names, settings = _PARTS[part]
    sections = mien.evaluate_marker(
        [trained(n, out) for n in names], out / "reports" / part, data=str(data), **settings
    )
    tables = []
    for section in sections:
        columns, lines = tabulate(section)
        named = [[Path(line[0]).name, *line[1:]][len(names) == 1 :] for line in lines]
        tables.append(table(columns[len(names) == 1 :], named))
    publish(_PAGE, part, "\n\n".join(tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of train, {', '.join(_PARTS)}; the default is all")
    parser.add_argument("--data", type=Path, required=True, help="holds mmlu, ifeval, gsm8k and mtbench")
    parser.add_argument("--out", type=Path, required=True, help="where to keep the markers and the reports")
    options = parser.parse_args()
    os.environ["MIEN_CACHE"] = str(options.out / "cache")
    for part in options.parts or ("train", *_PARTS):
        if part == "train":
            time_training(options.out)
        else:
            evaluate(part, options.out, options.data)


if __name__ == "__main__":
    main()

"""Time the dial: `python -m benchmarks.speed [peers] [costs]`. Writes those tables in docs/speed.md."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch

import mien
from benchmarks import pages
from benchmarks.workload import Workload, dtype_name
from mien.engine.hardware import choose_device, choose_dtype
from mien.inputs.builtin import NEUTRAL

PEERS = "repeng", "steering-vectors"
_PROMPTS = 32


def run(python: str, module: str, part: str, workload: Workload) -> Any:
    print(f"Timing {part}", file=sys.stderr)
    # A forced OpenBLAS kernel would slow numpy, and so the peers and the literal loop.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    finished = subprocess.run(
        [python, "-m", f"benchmarks.{module}", part],
        input=workload.to_json(),
        capture_output=True,
        text=True,
        env=environment,
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    print(figures := finished.stdout.splitlines()[-1], file=sys.stderr)
    return json.loads(figures)


def _comparison(ours: dict[str, float], workload: Workload) -> str:
    peers = {name: run(f".venv-{name}/bin/python", "peers", name, workload) for name in PEERS}

    def against_peers(label: str, key: str) -> list[str]:
        theirs = {name: peer["times"][key] for name, peer in peers.items()}
        listed = ", ".join(f"{name} {time:.1f} s" for name, time in theirs.items())
        return [label, f"{ours[key]:.1f} s", listed, f"**{min(theirs.values()) / ours[key]:.1f}x**"]

    token, theirs = ours["token"], ours["transformers_token"]
    rows = [
        against_peers("Read and fit 350 pairs", "fit"),
        against_peers("The same for a further persona", "further"),
        against_peers("Sweep, 5 strengths x 32 prompts x 64 tokens, sampled", "sampled"),
        against_peers("The same sweep, greedy", "greedy"),
        [
            "One streamed reply",
            f"{1 / token:.1f} tokens/s",
            f"transformers {1 / theirs:.1f} tokens/s",
            f"**{theirs / token:.1f}x**",
        ],
    ]
    notes = "\n".join(f"- Peer: {peer['setup']}." for peer in peers.values())
    return pages.table(["Job", "Mien", "Peers", "Against the fastest"], rows) + f"\n\n{notes}"


def _costs(ours: dict[str, float], _workload: Workload) -> str:
    def loop(key: str) -> str:
        return f"{ours[key]:.1f} s, or **{ours[key] / ours['solver']:.0f}x**"

    def memory(key: str) -> str:
        model, peak = ours["model_bytes"] / 1e9, ours[key] / 1e9
        return f"the model ({model:.2f} GB) plus {peak - model:.2f} GB"

    rows = [
        [
            "Calibration, with the reply parts and the check that the persona is followed",
            f"{ours['whole_fit'] - ours['fit']:.0f} s",
        ],
        ["A whole fit, 350 questions", f"{ours['whole_fit']:.0f} s; peak memory {memory('peak')}"],
        [
            "A whole fit, 3,500 questions",
            f"{ours['large_fit']:.0f} s; peak memory {memory('large_peak')}",
        ],
        ["Scoring the sweep's replies for its summary", f"{ours['sweep_scores']:.1f} s"],
        [
            "A dial on one streamed reply",
            f"{ours['down_overhead']:+.1%} at strength 0, {ours['up_overhead']:+.1%} at strength 2",
        ],
        ["The solver, d = 4096, 700 rows", f"{ours['solver']:.2f} s"],
        ["The paper's loop in its place", loop("literal")],
        ["That loop without its d x d matrices", loop("literal_lean")],
    ]
    return (
        pages.table(["Mien only", "Cost"], rows)
        + f"\n\n- The solver found rank {ours['rank']} and the paper's loop, at scikit-learn's default "
        f"tolerance, rank {ours['literal_rank']}; the subspaces overlap by {ours['overlap']:.0%}."
    )


def default_workload(folder: Path) -> Workload:
    device = choose_device("cuda" if torch.cuda.is_available() else "cpu")
    return Workload(
        device=str(device),
        dtype=dtype_name(choose_dtype("auto", device)),
        persona=mien.personas()["pirate"],
        further_persona=mien.personas()["french"],
        neutral=NEUTRAL,
        layers=list(range(0, 17, 2)),  # The candidates of Mien's default method among 32 layers
        questions=mien.questions("fit"),
        prompts=mien.questions("test")[:_PROMPTS],
        dial_file=str(folder / "pirate.dial"),
    )


# The whole fit also makes the dial for the parts after it.
_TABLES = {
    "peers": (_comparison, ("subspaces", "whole_fit", "sweep", "stream")),
    "costs": (_costs, ("subspaces", "whole_fit", "large_fit", "summary", "stream", "solver")),
}


def main(names: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        workload = default_workload(Path(folder))
        timed = cache(lambda part: run(sys.executable, "ours", part, workload))
        for name in names:
            tabulate, parts = _TABLES[name]
            ours = {key: figure for part in parts for key, figure in timed(part).items()}
            text = f"{tabulate(ours, workload)}\n- Machine: {pages.machine(workload.dtype)}."
            pages.publish("speed.md", f"{name} bench", text)


if __name__ == "__main__":
    main(sys.argv[1:] or list(_TABLES))

"""`make bench` on a GPU: the fit, sweep and atlas beside their peers, on large random models.

Writes docs/speed.md, unless shapes are named.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks import pages
from benchmarks.random_models import save_random
from benchmarks.speed import PEERS, default_workload, run
from benchmarks.workload import MODEL_VARIABLE
from mien.engine.hardware import choose_device


def rows(shape: str) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        save_random(shape, Path(folder, "model"), choose_device("auto"))
        torch.cuda.empty_cache()
        os.environ |= {MODEL_VARIABLE: str(Path(folder, "model")), "MIEN_CACHE": folder}
        workload, ours = default_workload(Path(folder)), dict[str, float]()
        for module, part in (
            *(("ours", part) for part in ("subspaces", "forced_fit", "sweep", "stream")),
            *(("atlas_speed", part) for part in ("ours", "published")),
        ):
            ours |= run(sys.executable, module, part, workload)
        peers = [run(f".venv-{name}/bin/python", "peers", name, workload)["times"] for name in PEERS]
    theirs = {key: min(peer[key] for peer in peers) for key in ("fit", "sampled", "greedy")}
    theirs |= {"atlas": ours["published_atlas"], "token": ours["transformers_token"]}
    labels = {
        "fit": "Read and fit 350 pairs",
        "sampled": "Sweep, sampled",
        "greedy": "Sweep, greedy",
        "atlas": "Profile roles",
        "token": "A streamed token",
    }
    return [
        [shape, label, f"{ours[key]:.3g} s", f"{theirs[key]:.3g} s", f"**{theirs[key] / ours[key]:.1f}x**"]
        for key, label in labels.items()
    ]


if __name__ == "__main__":
    found = [row for shape in sys.argv[1:] or ("Llama-3-8B", "Qwen2.5-7B") for row in rows(shape)]
    table = pages.table(["Shape", "Job", "Mien", "The fastest peer", "Ratio"], found)
    if sys.argv[1:]:
        print(table)
    else:
        pages.publish("speed.md", "gpu bench", f"{table}\n\nGPU: {torch.cuda.get_device_name()}.")

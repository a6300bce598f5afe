"""Join a Ray cluster or start one, and put a worker on each of its devices."""

import logging
import os
import warnings
from typing import Any

import ray
from ray._private import ray_constants

from mien.engine.cluster.pool import Pool
from mien.engine.cluster.worker import Worker
from mien.errors import MienError, MienWarning
from mien.storage.version import code_version

_RESTARTS = 3
_pools: dict[tuple[str, str, int | None], Pool] = {}


def join(address: str, device: str, count: int | None) -> Pool:
    """The process's one pool. A second would wait for ever for the devices that the first holds."""
    if not ray.is_initialized():
        _pools.clear()
    if (key := (address, device, count)) not in _pools:
        if _pools:
            raise MienError(
                "This process has Ray workers already. Load every model with the same ray settings."
            )
        _pools[key] = _start(*key)
    return _pools[key]


def _start(address: str, device: str, count: int | None) -> Pool:
    if device not in ("auto", "cpu", "cuda"):
        raise MienError(f"Ray gives each worker its device, so use auto, cpu or cuda, not {device!r}.")
    if not ray.is_initialized():
        _connect(address)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    kind, places = ("GPU", gpus) if gpus or device == "cuda" else ("core", sum(cores))
    if (count or 1) > places:
        raise MienError(f"Each Ray worker needs a {kind}, and the cluster has {places}. Use fewer workers.")
    if not gpus and device == "auto" and address != "local":
        warnings.warn(
            "The Ray cluster has no GPU now, so its workers run on CPUs.", MienWarning, stacklevel=1
        )
    if gpus:
        count, share = count or gpus, 1
    else:
        count = count or len(cores)
        share = max(n for n in range(1, max(cores) + 1) if sum(c // n for c in cores) >= count)
    actor: Any = ray.remote(Worker).options(
        max_restarts=_RESTARTS, **{"num_gpus" if gpus else "num_cpus": share}
    )
    return Pool([actor.remote("cuda" if gpus else "cpu", code_version()) for _ in range(count)])


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if (os.environ.get("RAY_ADDRESS", "") if address == "auto" else address).startswith("ray://"):
        raise MienError(
            "Ray Client (ray://) cannot stream results. Run Mien on a node of the cluster, with --ray auto "
            "and no RAY_ADDRESS."
        )
    # Under `uv run`, Ray would upload the working folder.
    if "RAY_ENABLE_UV_RUN_RUNTIME_ENV" not in os.environ:
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    if address == "local":  # Otherwise Ray listens on every interface.
        os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR], ray_constants.ENABLE_RAY_CLUSTER = "0", False
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    except (OSError, ValueError) as error:
        raise MienError(f"Cannot join a Ray cluster at {address!r}: {error}") from error

"""Stand in for one model's scheduler, and split its jobs over the cluster's workers."""

import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, count, groupby
from typing import Any

import ray

from mien.engine.budget import Budget
from mien.engine.cluster.joining import join
from mien.engine.cluster.pool import Batch, Pool
from mien.engine.cluster.shipping import Parcel
from mien.engine.cluster.worker import Order
from mien.engine.hardware import choose_device
from mien.engine.job import Job
from mien.engine.model import Model
from mien.engine.shadow import shadow_of
from mien.engine.source import Source

# A longer batch keeps a worker's own batch full for longer, and a shorter one evens out unlike workers.
_FULL_BATCHES_AT_ONCE = 4
_numbers = count()


def open_on_cluster(source: Source, address: str) -> Model:
    """Its weights are loaded here only to be trained."""
    hardware = source.hardware
    pool = join(address, hardware.device, hardware.ray_workers)
    # One dtype for all, since stored replies are found by it.
    dtype = pool.first_answer(lambda worker: worker.dtype.remote(hardware.dtype), is_quick=True)
    order = Order(next(_numbers), ray.put(Parcel.pack(source)), dtype)
    pool.in_use.add(order.number)
    facts = pool.first_answer(lambda worker: worker.facts.remote(order, pool.in_use.copy()))
    spreader = _Spreader(pool, order, facts.budget)
    device = choose_device("cpu" if hardware.device == "cpu" else "auto")
    weakref.finalize(spreader, pool.in_use.discard, order.number)
    weights = cache(partial(source.read_weights, device, dtype))

    def reopen() -> Any:
        return shadow_of(weights())

    return Model(
        facts, source.template, spreader, device, reopen, hardware, is_adapter=source.adapter is not None
    )


class _Spreader:
    def __init__(self, pool: Pool, order: Order, each: Budget) -> None:
        self._pool, self._order, self._longest = pool, order, _FULL_BATCHES_AT_ONCE * each.requests
        self.budget = replace(
            each, requests=pool.size * each.requests, step_tokens=pool.size * each.step_tokens
        )

    def submit(self, jobs: Iterable[Job]) -> None:
        if given := list(jobs):
            rounds = math.ceil(len(given) / (self._pool.size * self._longest))
            self._pool.waiting.extend(
                Batch(self._order, part) for part in _split(given, rounds * self._pool.size)
            )

    def step(self) -> None:
        self._pool.step()


def _split(jobs: Sequence[Job], parts: int) -> Iterator[list[Job]]:
    """Runs of neighbours, which share prefixes, with about as many tokens in each."""
    ends = list(accumulate(job.most_tokens for job in jobs))
    middles = (end - job.most_tokens / 2 for end, job in zip(ends, jobs, strict=True))
    for _, run in groupby(zip(middles, jobs, strict=True), lambda pair: pair[0] * parts // ends[-1]):
        yield [job for _, job in run]

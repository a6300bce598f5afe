"""Hand batches to whichever worker is free, and give what a dead one left unfinished to another."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pickle import PicklingError
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from mien.engine.cluster.worker import Order
from mien.engine.job import Job
from mien.errors import MienError

_SECONDS_IN_A_WAIT = 1
_ATTEMPTS = 4
_SECONDS_FOR_A_PLACE = 600
_NO_PLACE = "Ray has had no free place for a worker for ten minutes. Run it again to resume."


@dataclass(frozen=True)
class Batch:
    order: Order
    jobs: Sequence[Job]
    """Of one task."""
    attempt: int = 1


class Pool:
    """All models of a process share its workers, as they would share one machine's device."""

    def __init__(self, workers: Sequence[Any]) -> None:
        self.size = len(workers)
        self.in_use: set[int] = set()
        """The numbers of the models that the workers should keep."""
        self.waiting: deque[Batch] = deque()
        self._workers = list(workers)
        self._idle: deque[Any] = deque()
        self._busy: dict[Any, tuple[Any, Batch | None]] = {}
        self._lock, self._last_live = threading.Lock(), time.monotonic()
        for worker in workers:
            self._await_start(worker)

    def first_answer(self, ask: Callable[[Any], Any], is_quick: bool = False) -> Any:
        """Ask every worker, and return as soon as one has answered."""
        pending = [ask(worker) for worker in self._workers]
        cause = "none is left"
        while pending:
            ready, pending = ray.wait(pending, timeout=_SECONDS_FOR_A_PLACE if is_quick else None)
            if not ready:
                raise MienError(_NO_PLACE)
            try:
                return ray.get(ready[0])
            except RayTaskError as error:
                raise _own_error(error) from None
            except RayError as error:
                cause = _last_line(error)
        raise MienError(
            f"No Ray worker could load the model. Is Mien installed on every node? Ray says: {cause}"
        )

    def step(self) -> None:
        """Start what can be started, and take in one worker's news."""
        with self._lock:
            if self._idle:
                self._dispatch()
            for ready in ray.wait(list(self._busy), timeout=_SECONDS_IN_A_WAIT)[0]:
                worker, batch = self._busy.pop(ready)
                if batch:
                    self._receive(ready, worker, batch)
                else:
                    self._welcome(ready, worker)
            self._dispatch()

    def _dispatch(self) -> None:
        while self.waiting and not self._workers:
            _fail(self.waiting.popleft(), MienError("Every Ray worker has died. Run it again to resume."))
        if self._idle or any(batch for _, batch in self._busy.values()):
            self._last_live = time.monotonic()
        while self.waiting and time.monotonic() > self._last_live + _SECONDS_FOR_A_PLACE:
            _fail(self.waiting.popleft(), MienError(_NO_PLACE))
        while self.waiting and self._idle:
            batch = self.waiting.popleft()
            if jobs := [job for job in batch.jobs if not job.done]:
                self._send(Batch(batch.order, jobs, batch.attempt))

    def _send(self, batch: Batch) -> None:
        task, requests = batch.jobs[0].task, [job.request for job in batch.jobs]
        try:
            results = self._idle[0].run.remote(batch.order, self.in_use.copy(), task, requests)
        except (TypeError, PicklingError) as error:
            _fail(batch, MienError(f"An edit or a tap cannot be pickled for Ray: {error.__cause__ or error}"))
        else:
            self._busy[results] = self._idle.popleft(), batch

    def _receive(self, results: Any, worker: Any, batch: Batch) -> None:
        try:
            index, result = ray.get(next(results))
        except StopIteration:
            self._idle.append(worker)
        except RayTaskError as error:
            _fail(batch, _own_error(error))
            self._idle.append(worker)
        except RayError as error:
            # Ray's own retry would skip as many results as it has sent, and they come in no fixed order.
            if batch.attempt < _ATTEMPTS:
                self.waiting.appendleft(Batch(batch.order, batch.jobs, batch.attempt + 1))
            else:
                _fail(batch, MienError(f"One batch ended {_ATTEMPTS} Ray workers: {_last_line(error)}"))
            self._await_start(worker)
        else:
            batch.jobs[index].conclude(result)
            self._busy[results] = worker, batch

    def _await_start(self, worker: Any) -> None:
        """A worker with no place to run gets no batch, so it holds nothing up."""
        self._busy[worker.dtype.options(max_task_retries=-1).remote("auto")] = worker, None

    def _welcome(self, greeting: Any, worker: Any) -> None:
        try:
            ray.get(greeting)
        except RayError:
            self._workers.remove(worker)
        else:
            self._idle.append(worker)


def _fail(batch: Batch, error: BaseException) -> None:
    for job in batch.jobs:
        job.conclude(error)


def _own_error(error: RayTaskError) -> BaseException:
    return error.cause if isinstance(error.cause, MienError) else error


def _last_line(error: RayError) -> str:
    return str(error).strip().rpartition("\n")[2]

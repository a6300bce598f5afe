"""The one batching loop. Each step retires finished requests and admits waiting ones."""

import math
import threading
from collections import deque
from collections.abc import Collection, Iterable

import torch

from mien.engine.budget import Budget, is_out_of_memory
from mien.engine.drawing import Draws, score
from mien.engine.job import Job
from mien.engine.prefixes import PrefixCache
from mien.engine.runner import Runner
from mien.engine.step import Step
from mien.errors import MienError

_TOKENS_BESIDE_URGENT = 24


class Scheduler:
    """Any thread may submit jobs and call `step`; their jobs then share a batch."""

    def __init__(self, runner: Runner, stop_tokens: Collection[int]) -> None:
        self.budget = runner.budget
        self.computed_tokens = 0
        """Tokens put through the model so far. Cached ones do not count."""
        self._runner, self._stop_tokens = runner, stop_tokens
        self._cache = PrefixCache()
        self._waiting: dict[bool, deque[Job]] = {True: deque(), False: deque()}  # By urgency
        self._running: list[Job] = []
        self._reserved = self._steps = 0
        self._allowance = math.inf
        self._unsettled: Draws | None = None
        self._narrowed: Budget | None = None  # From an out-of-memory error until the work runs out
        self._lock = threading.RLock()  # A dropped stream may cancel its job from the garbage collector.

    def submit(self, jobs: Iterable[Job]) -> None:
        """It does not wait for a step that is under way: a deque is safe to append to."""
        for job in jobs:
            self._waiting[job.is_urgent].append(job)

    @property
    def load(self) -> tuple[int, int]:
        """How many jobs are running, and how many are waiting."""
        return len(self._running), sum(map(len, self._waiting.values()))

    @property
    def has_urgent_jobs(self) -> bool:
        with self._lock:
            return bool(self._waiting[True]) or any(job.is_urgent for job in self._running)

    @staticmethod
    def cancel(jobs: Iterable[Job]) -> None:
        """The jobs' rows are freed at the start of the next step."""
        for job in jobs:
            job.done = True

    def step(self) -> list[Job]:
        """Run one forward pass, and return the jobs that took part."""
        with self._lock, torch.inference_mode():
            try:
                return self._step()
            except BaseException as error:
                if is_out_of_memory(error):
                    return self._back_off()
                for job in self._empty_batch():
                    job.conclude(error)
                raise

    @property
    def _limits(self) -> Budget:
        return self._narrowed or self.budget

    def _step(self) -> list[Job]:
        self._retire()
        limits, earlier = self._limits, self._unsettled
        self._cache.spare_tokens = limits.spare_tokens
        step = Step(keys_per_tile=limits.keys_per_tile, drawn=earlier.tokens if earlier else None)
        members = self._fill(step, urgent=True, limit=limits.step_tokens)
        # Every token of a batch lengthens the step that a reader is waiting for. Chunks are larger than the
        # allowance, so one that overdraws it is paid off over the next steps.
        taken = len(step.tokens)
        self._allowance = min(self._allowance, 0) + _TOKENS_BESIDE_URGENT if members else math.inf
        members += self._fill(step, urgent=False, limit=taken + self._allowance)
        self._allowance -= len(step.tokens) - taken

        drawing, scored = self._choose_logits(step, members)
        logits = self._runner.run(step, self._cache.pool) if members else torch.empty(0)
        self.computed_tokens += len(step.tokens)
        self._steps += 1
        if earlier:  # Only now, when the device has this step to be busy with
            earlier.settle(self._stop_tokens)
        drawn_from = len(step.logit_rows) - len(scored)
        self._unsettled = Draws(drawing, logits[:drawn_from]) if drawing else None
        if self._unsettled and not limits.draws_ahead:
            self._unsettled.settle(self._stop_tokens)
            self._unsettled = None
        score(scored, logits[drawn_from:])

        stepped = list(dict.fromkeys([*(earlier.jobs if earlier else ()), *(job for job, _ in members)]))
        for job in stepped:
            job.end_step()
        self._retire()
        if not any(self.load):
            self._narrowed = self._unsettled = None
        return stepped

    def _choose_logits(
        self, step: Step, members: list[tuple[Job, range]]
    ) -> tuple[list[Job], list[tuple[Job, int]]]:
        """The jobs that draw a token, and each token that is scored, in the order of the step's logits."""
        drawing = [(job, rows) for job, rows in members if job.draws_next]
        step.logit_rows = [rows[-1] for _, rows in drawing]
        step.logit_rows += [
            job.guide.join(step, self._cache, math.inf)[-1] for job, _ in drawing if job.guide
        ]
        scored: list[tuple[Job, int]] = []
        for job, rows in members:
            if job.task == "score":
                for following, row in enumerate(rows, start=job.computed - len(rows) + 1):
                    if job.prompt_length <= following < len(job.tokens):
                        step.logit_rows.append(row)
                        scored.append((job, job.tokens[following]))
        return [job for job, _ in drawing], scored

    def _back_off(self) -> list[Job]:
        """Put the running jobs back in the queue, to go on from their tokens so far in a smaller batch."""
        reserved, jobs = self._reserved, self._empty_batch()
        self._narrowed = self._limits.halved(len(jobs), reserved)
        for job in reversed(jobs):
            if self._narrowed is None:
                job.conclude(
                    MienError(
                        f"The device has too little memory for one request of {job.most_tokens:,} tokens. "
                        "Shorten it, or load the model with --quantize or --device-map."
                    )
                )
            else:
                job.rewind()
                self._waiting[job.is_urgent].appendleft(job)
        return jobs

    def _empty_batch(self) -> list[Job]:
        """After a failed step the cache may name chunks that were never computed, so none of it is kept."""
        jobs, self._running = self._running, []
        self._cache, self._reserved, self._unsettled = PrefixCache(), 0, None
        self._runner.forget_graphs()
        return jobs

    def _fill(self, step: Step, urgent: bool, limit: float) -> list[tuple[Job, range]]:
        """Let running jobs join the step, and then waiting ones. Running urgent ones always do."""
        members, room = [], min(limit, self._limits.step_tokens)
        for job in self._running:
            if job.is_urgent == urgent and job.has_waiting_tokens and (urgent or len(step.tokens) < limit):
                members.append((job, job.join(step, self._cache, room)))
        if not urgent and 0 < len(members) == len(step.tokens) and self._steps % self._limits.admits_every:
            return members
        while len(step.tokens) < room and (admitted := self._admit(urgent)):
            members.append((admitted, admitted.join(step, self._cache, room)))
        return members

    def _admit(self, urgent: bool) -> Job | None:
        waiting = self._waiting[urgent]
        while waiting and waiting[0].done:
            waiting.popleft()
        if not waiting or (not urgent and self._waiting[True]):
            return None
        # A full batch must not keep an urgent job out.
        if sum(job.is_urgent or not urgent for job in self._running) >= self._limits.requests:
            return None
        if self._running and self._reserved + waiting[0].cache_tokens > self._limits.cache_tokens:
            return None
        job = waiting.popleft()
        self._running.append(job)
        self._reserved += job.cache_tokens
        return job

    def _retire(self) -> None:
        running, self._running = self._running, []
        for job in running:
            if job.done:
                job.release(self._cache)
                self._reserved -= job.cache_tokens
            else:
                self._running.append(job)

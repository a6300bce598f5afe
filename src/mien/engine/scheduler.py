"""The one batching loop. Each step retires finished requests and admits waiting ones."""

import math
import threading
from collections import deque
from collections.abc import Collection, Iterable, Sequence

import torch
from torch import Tensor

from mien.engine.job import Job
from mien.engine.prefixes import PrefixCache
from mien.engine.runner import Runner, Step
from mien.engine.sampler import NOT_FINITE, sample
from mien.errors import MienError

_SCORED_ROWS_AT_ONCE = 32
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
        self._reserved = 0
        self._allowance = math.inf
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
                # The cache may now name chunks that were never computed, so nothing of it is kept.
                for job in self._running:
                    job.conclude(error)
                self._cache, self._running, self._reserved = PrefixCache(), [], 0
                raise

    def _step(self) -> list[Job]:
        self._retire()
        self._cache.spare_tokens = self.budget.spare_tokens
        step = Step(keys_per_tile=self.budget.keys_per_tile)
        members = self._fill(step, urgent=True, limit=self.budget.step_tokens)
        # Every token of a batch lengthens the step that a reader is waiting for. Chunks are larger than the
        # allowance, so one that overdraws it is paid off over the next steps.
        taken = len(step.tokens)
        self._allowance = min(self._allowance, 0) + _TOKENS_BESIDE_URGENT if members else math.inf
        members += self._fill(step, urgent=False, limit=taken + self._allowance)
        self._allowance -= len(step.tokens) - taken
        if not members:
            return []

        drawing = [(job, rows) for job, rows in members if _draws_now(job)]
        step.logit_rows = [rows[-1] for _, rows in drawing]
        guides = [job.guide for job, _ in drawing if job.guide]
        step.logit_rows += [guide.join(step, self._cache, math.inf)[-1] for guide in guides]
        drawn_from = len(step.logit_rows)
        scored: list[tuple[Job, int]] = []
        for job, rows in members:
            if job.task == "score":
                for following, row in enumerate(rows, start=job.computed - len(rows) + 1):
                    if job.prompt_length <= following < len(job.tokens):
                        step.logit_rows.append(row)
                        scored.append((job, job.tokens[following]))

        logits = self._runner.run(step, self._cache.pool)
        self.computed_tokens += len(step.tokens)
        self._draw([job for job, _ in drawing], logits[:drawn_from])
        _score(scored, logits[drawn_from:])
        for job, _ in members:
            job.collect_readings()
            if not job.has_waiting_tokens:  # Never set to False: another thread may just have cancelled it.
                job.done = True
            job.notify()
        self._retire()
        return [job for job, _ in members]

    def _fill(self, step: Step, urgent: bool, limit: float) -> list[tuple[Job, range]]:
        """Let running jobs join the step, and then waiting ones. Running urgent ones always do."""
        members, room = [], min(limit, self.budget.step_tokens)
        for job in self._running:
            if job.is_urgent == urgent and (urgent or len(step.tokens) < limit):
                members.append((job, job.join(step, self._cache, room)))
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
        if sum(job.is_urgent or not urgent for job in self._running) >= self.budget.requests:
            return None
        if self._running and self._reserved + waiting[0].cache_tokens > self.budget.cache_tokens:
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

    def _draw(self, jobs: Sequence[Job], logits: Tensor) -> None:
        if not jobs:
            return
        logits = _guided(jobs, logits)
        tokens = sample(
            _biased(jobs, logits), [job.request.sampling for job in jobs], [job.draw_key() for job in jobs]
        )
        for job, token in zip(jobs, tokens, strict=True):
            if token == NOT_FINITE:
                job.error = overflow_error()
            elif token in self._stop_tokens:
                job.finish, job.stop_token = "stop", token
            else:
                job.append(token)
        _score([(job, max(token, 0)) for job, token in zip(jobs, tokens, strict=True)], logits)


def _draws_now(job: Job) -> bool:
    return job.task == "generate" and job.finish is None and not job.has_waiting_tokens


def _guided(jobs: Sequence[Job], logits: Tensor) -> Tensor:
    """One row for each job, from `logits` that hold a further row for each guided job."""
    own, neutral = logits[: len(jobs)], logits[len(jobs) :]
    if not len(neutral):
        return own
    rows = [row for row, job in enumerate(jobs) if job.guide]
    strengths = torch.tensor([g.strength for job in jobs if (g := job.request.guidance)], dtype=torch.float32)
    mixed = own.to(torch.float32, copy=True)
    mixed[rows] = neutral.float().lerp(mixed[rows], strengths.to(own.device)[:, None])
    return mixed


def _biased(jobs: Sequence[Job], logits: Tensor) -> Tensor:
    entries = [(row, *pair) for row, job in enumerate(jobs) for pair in job.request.logit_bias.items()]
    if not entries:
        return logits
    rows, tokens, biases = (
        torch.tensor(column, device=logits.device) for column in zip(*entries, strict=True)
    )
    return logits.float().index_put((rows, tokens), biases.float(), accumulate=True)


def _score(targets: Sequence[tuple[Job, int]], logits: Tensor) -> None:
    if not targets:
        return
    tokens = torch.tensor([token for _, token in targets], device=logits.device)[:, None]
    blocks = zip(logits.split(_SCORED_ROWS_AT_ONCE), tokens.split(_SCORED_ROWS_AT_ONCE), strict=True)
    log_probs = torch.cat([rows.float().log_softmax(dim=-1).gather(1, ids)[:, 0] for rows, ids in blocks])
    for (job, _), log_prob in zip(targets, log_probs.tolist(), strict=True):
        job.log_probs.append(log_prob)
        if math.isnan(log_prob):
            job.error = overflow_error()


def overflow_error() -> MienError:
    return MienError("The model's activations overflowed. Use a strength nearer to 1, or a wider dtype.")

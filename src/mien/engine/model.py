"""A loaded chat model: read, score, generate and stream."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

import torch

from mien import progress
from mien.engine.budget import Budget
from mien.engine.drawing import overflow_error
from mien.engine.edits import Edit
from mien.engine.facts import Facts, take_over
from mien.engine.identity import ModelIdentity
from mien.engine.intake import Intake
from mien.engine.job import Job, Task
from mien.engine.options import Hardware, Sampling
from mien.engine.request import Prompt, Request, Result
from mien.engine.scheduler import Scheduler
from mien.engine.spans import Site
from mien.engine.stream import Draft, Stream
from mien.engine.taps import Tap
from mien.engine.template import ChatTemplate
from mien.errors import MienError
from mien.settings import from_keywords

_STAGES = {"read": "Reading", "score": "Scoring", "generate": "Generating"}


class Engine(Protocol):
    """What runs a model's jobs: its scheduler, or a cluster."""

    budget: Budget

    def submit(self, jobs: Iterable[Job]) -> None: ...

    def step(self) -> object: ...


class Model:
    """Made by `mien.load`. Every method returns results in the order of its requests."""

    def __init__(
        self,
        facts: Facts,
        template: ChatTemplate,
        engine: Engine,
        device: torch.device,
        ordinary_network: Callable[[], Any],
        hardware: Hardware,
        *,
        is_adapter: bool,
    ) -> None:
        self.facts, self.template, self._engine, self.device = facts, template, engine, device
        self.identity, self.dtype, self.context_length = facts.identity, facts.dtype, facts.context_length
        self.norm_limits, self.stop_tokens = facts.norm_limits, facts.stop_tokens
        self.ordinary_network = ordinary_network
        """Opens the same weights as a plain transformers model, through which gradients can flow."""
        self.is_adapter = is_adapter
        """Whether it was loaded from a saved adapter."""
        self.hardware = hardware
        """As it was asked for. A judge that is named beside it runs there too."""
        self._keeps_history = False
        self._intake = Intake(self.identity, template, self.context_length, facts.vocabulary_size)
        self.check_length = self._intake.check_length

    @classmethod
    def running(
        cls,
        network: Any,
        template: ChatTemplate,
        identity: ModelIdentity,
        ordinary_network: Callable[[], Any],
        hardware: Hardware,
        *,
        is_adapter: bool = False,
    ) -> Self:
        """With an engine in this process, which takes `network` over."""
        runner, facts = take_over(network, template, identity, hardware.cuda_graphs)
        scheduler = Scheduler(runner, facts.stop_tokens)
        return cls(
            facts, template, scheduler, runner.device, ordinary_network, hardware, is_adapter=is_adapter
        )

    @property
    def budget(self) -> Budget:
        return self._engine.budget

    @property
    def scheduler(self) -> Scheduler:
        if not isinstance(self._engine, Scheduler):
            raise MienError("Ray runs batches only. To stream, chat or serve, load the model without it.")
        return self._engine

    @contextmanager
    def keeping_history(self) -> Iterator[None]:
        """Inside this block, batches leave their prompts and replies in the cache for a next turn."""
        budget, was_keeping = self.budget, self._keeps_history
        self._engine.budget = replace(budget, spare_tokens=budget.cache_tokens // 2)
        self._keeps_history = True
        try:
            yield
        finally:
            self._engine.budget, self._keeps_history = budget, was_keeping

    def generate(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        reply: str = "",
        edits: Sequence[Edit] = (),
        taps: Sequence[Tap] = (),
        **sampling: Any,
    ) -> Result:
        """One reply. The arguments are those of `Request` and `Sampling`."""
        return self.generate_batch(
            [Request(prompt, system, reply, edits, taps, from_keywords(Sampling, sampling))]
        )[0]

    def stream(
        self,
        prompt: Prompt,
        *,
        system: str | None = None,
        reply: str = "",
        edits: Sequence[Edit] = (),
        taps: Sequence[Tap] = (),
        **sampling: Any,
    ) -> Stream:
        """The reply of `generate`, piece by piece."""
        request = Request(prompt, system, reply, edits, taps, from_keywords(Sampling, sampling))
        return Stream(self.draft(request), self.scheduler)

    def draft(self, request: Request) -> Draft:
        """A checked request that someone is waiting for. Once started, it goes ahead of batches."""
        (job,) = self._intake.jobs("generate", [request])
        job.is_urgent = job.may_go_on = True
        return Draft(job, self.scheduler, self.template, self._result)

    def generate_batch(self, requests: Iterable[Request]) -> list[Result]:
        return self._in_order("generate", requests)

    def score(self, requests: Iterable[Request]) -> list[Result]:
        """The log-probability of each token of each request's `reply`."""
        return self._in_order("score", requests)

    def read(self, requests: Iterable[Request]) -> list[Result]:
        """The readings of each request's taps. The model runs only as deep as they lie."""
        return self._in_order("read", requests)

    def norm_limit(self, layer: int, site: Site) -> float:
        """The length above which an activation counts as massive. An MLP's input has been normalised."""
        return self.norm_limits[layer] if site == "residual" else math.inf

    def as_completed(self, task: Task, requests: Iterable[Request]) -> Iterator[tuple[int, Result]]:
        """Each result with its request's index as soon as it is ready, so that none need be kept."""
        jobs = dict(enumerate(self._intake.jobs(task, requests)))
        stepped: deque[int] = deque()  # Another thread's steps add to it too.
        for index, job in jobs.items():
            job.on_step, job.may_go_on = partial(stepped.append, index), self._keeps_history
        # Neighbours in this order share the most, and pad the least.
        self._engine.submit(sorted(jobs.values(), key=_likeness))
        reported = dict.fromkeys(jobs, 0.0)
        try:
            with progress.stage(_STAGES[task], len(jobs)):
                while jobs:
                    if not stepped:
                        self._engine.step()
                    elif (index := stepped.popleft()) in jobs:
                        is_done = jobs[index].done
                        share = 1.0 if is_done else jobs[index].share_done
                        progress.advance(share - reported[index])
                        reported[index] = share
                        if is_done:
                            yield index, self._result(jobs.pop(index))
        finally:
            Scheduler.cancel(jobs.values())

    def _in_order(self, task: Task, requests: Iterable[Request]) -> list[Result]:
        results = dict(self.as_completed(task, requests))
        return [results[index] for index in range(len(results))]

    def _result(self, job: Job) -> Result:
        if job.error:
            raise job.error
        if job.result:
            return job.result
        tokens = job.tokens[job.prompt_length :]
        readings = tuple(
            job.readings[tap].finish() if tap in job.readings else self._empty_reading(tap)
            for tap in job.request.taps
        )
        if any(
            tap in job.readings and not reading.isfinite().all()
            for tap, reading in zip(job.request.taps, readings, strict=True)
        ):
            raise overflow_error()
        text = self.template.decode(tokens)
        return Result(
            text, tuple(tokens), job.finish, job.stop_token, job.prompt_length, tuple(job.log_probs), readings
        )

    def _empty_reading(self, tap: Tap) -> torch.Tensor:
        """A span with no tokens, such as an empty reply, has no token readings and a mean of NaN."""
        nothing = torch.empty(0, self.identity.hidden_size, device=self.device)
        width = (tap.transform(nothing) if tap.transform else nothing).shape[1]
        tokens = torch.empty(0, len(tap.layers), width)
        return tokens.mean(dim=0) if tap.mean else tokens


def _likeness(job: Job) -> tuple[list[int], int, list[int]]:
    return job.tokens[: job.system_end], job.prompt_length, job.tokens

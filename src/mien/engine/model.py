"""A loaded chat model: read, score, generate and stream."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from numbers import Integral
from typing import Any

import torch

from mien import progress
from mien.engine import anatomy
from mien.engine.edits import Edit, check_edits, check_layers
from mien.engine.identity import ModelIdentity
from mien.engine.job import Job, Task
from mien.engine.options import Sampling
from mien.engine.request import Prompt, Request, Result
from mien.engine.runner import Runner
from mien.engine.scheduler import Scheduler, overflow_error
from mien.engine.stream import Stream
from mien.engine.taps import Tap
from mien.engine.template import ChatTemplate
from mien.errors import MienError

_SAMPLE_QUESTION = "Name three rivers, and say which country each one flows through."
_LONGEST_TOKEN = 64  # Characters. It lets a huge prompt be refused before it is tokenized.
_STAGES = {"read": "Reading", "score": "Scoring", "generate": "Generating"}


class Model:
    """Made by `mien.load`. Every method returns results in the order of its requests."""

    def __init__(self, network: Any, template: ChatTemplate, identity: ModelIdentity) -> None:
        self.identity, self.template = identity, template
        self.context_length = anatomy.context_length(network)
        sample = self.template.render(Request(_SAMPLE_QUESTION).messages()).tokens
        if max(sample) >= network.config.get_text_config().vocab_size:
            raise anatomy.unsupported(network, "the tokenizer is another model's")
        runner = Runner(network, sample[: min(48, self.context_length)])
        self.device, self.dtype = runner.device, runner.dtype
        self.norm_limits = runner.norm_limits
        self._vocabulary_size = runner.vocabulary_size
        ends = network.generation_config.eos_token_id
        stop_tokens = self.template.end_of_turn_tokens() | set(
            [ends] if isinstance(ends, int) else ends or []
        )
        self.scheduler = Scheduler(runner, stop_tokens)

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
        return self.generate_batch([Request(prompt, system, reply, edits, taps, _sampling(sampling))])[0]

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
        request = Request(prompt, system, reply, edits, taps, _sampling(sampling))
        (job,) = self._jobs("generate", [request])
        return Stream(job, self.scheduler, self.template, self._result)

    def generate_batch(self, requests: Iterable[Request]) -> list[Result]:
        return self._in_order("generate", requests)

    def score(self, requests: Iterable[Request]) -> list[Result]:
        """The log-probability of each token of each request's `reply`."""
        return self._in_order("score", requests)

    def read(self, requests: Iterable[Request]) -> list[Result]:
        """The readings of each request's taps. The model runs only as deep as they lie."""
        return self._in_order("read", requests)

    def as_completed(self, task: Task, requests: Iterable[Request]) -> Iterator[tuple[int, Result]]:
        """Each result with its request's index as soon as it is ready, so that none need be kept."""
        indices = {job: index for index, job in enumerate(self._jobs(task, requests))}
        # Neighbours in this order share the most, and pad the least.
        self.scheduler.submit(sorted(indices, key=_likeness))
        reported = dict.fromkeys(indices, 0.0)
        try:
            with progress.stage(_STAGES[task], len(indices)):
                while indices:
                    ours = [job for job in self.scheduler.step() if job in indices]
                    # Another thread's steps may have finished jobs of ours.
                    for job in ours or [job for job in indices if job.done]:
                        share = 1.0 if job.done else job.share_done
                        progress.advance(share - reported[job])
                        reported[job] = share
                        if job.done:
                            del reported[job]
                            yield indices.pop(job), self._result(job)
        finally:
            self.scheduler.cancel(indices)

    def _in_order(self, task: Task, requests: Iterable[Request]) -> list[Result]:
        results = dict(self.as_completed(task, requests))
        return [results[index] for index in range(len(results))]

    def _jobs(self, task: Task, requests: Iterable[Request]) -> list[Job]:
        """Every request is checked before any is run."""
        if task not in _STAGES:
            raise MienError(f"Unknown task {task!r}. Use {', '.join(_STAGES)}.")
        batch = list(requests) if isinstance(requests, Iterable) else None
        if batch is None or not all(isinstance(request, Request) for request in batch):
            raise MienError('A batch is a list of requests, such as [Request("Why is the sky blue?")].')
        edits = {id(edit): edit for request in batch for edit in request.edits}
        check_edits(list(edits.values()), self.identity)
        return [self._job(task, request) for request in batch]

    def _job(self, task: Task, request: Request) -> Job:
        if not all(isinstance(tap, Tap) for tap in request.taps):
            raise MienError("`taps` must be a list of taps, such as [Tap(layers=[3])].")
        if (task == "read" and not request.taps) or not all(tap.layers for tap in request.taps):
            raise MienError("Reading needs at least one tap, and a tap needs at least one layer.")
        check_layers([layer for tap in request.taps for layer in tap.layers], self.identity)
        messages = request.messages()
        characters = len(request.reply) + sum(len(turn["content"]) for turn in messages)
        if characters > _LONGEST_TOKEN * self.context_length:
            raise self._too_long(messages[-1]["content"], f"{characters:,} characters")
        prompt = self.template.render(messages)
        reply = self.template.encode(request.reply) if isinstance(request.reply, str) else request.reply
        if max(prompt.tokens) >= self._vocabulary_size:
            raise MienError(f"The tokenizer gives a token that {self.identity.name} does not have.")
        if not all(
            isinstance(token, Integral) and 0 <= int(token) < self._vocabulary_size for token in reply
        ):
            raise MienError(
                f"A reply's token ids must be whole numbers from 0 to {self._vocabulary_size - 1}."
            )
        length = len(prompt.tokens) + len(reply)
        if length + (task == "generate") > self.context_length:
            raise self._too_long(messages[-1]["content"], f"{length:,} tokens")
        return Job(task, request, prompt, reply, self.context_length, self.identity.layer_count)

    def _too_long(self, text: str, size: str) -> MienError:
        return MienError(
            f"The prompt {text[:40]!r} comes to {size}, which leaves no room in the "
            f"{self.context_length:,}-token context of {self.identity.name}. Shorten it."
        )

    def _result(self, job: Job) -> Result:
        if job.error:
            raise job.error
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


def _sampling(settings: dict[str, Any]) -> Sampling:
    known = [field.name for field in fields(Sampling)]
    if unknown := settings.keys() - known:
        raise MienError(f"Unknown setting {min(unknown)!r}. Use {', '.join(known)}.")
    return Sampling(**settings)


def _likeness(job: Job) -> tuple[str, int, list[int]]:
    return job.request.system or "", job.prompt_length, job.tokens

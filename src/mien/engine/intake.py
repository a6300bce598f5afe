"""Check requests against a model, and turn them into jobs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import get_args

from mien.engine.edits import check_edits
from mien.engine.identity import ModelIdentity, check_layers
from mien.engine.job import Job, Task
from mien.engine.request import RenderedPrompt, Request
from mien.engine.taps import Tap
from mien.engine.template import ChatTemplate
from mien.errors import MienError

_LONGEST_TOKEN = 64  # Characters. It lets a huge prompt be refused before it is tokenized.


@dataclass(frozen=True)
class Intake:
    identity: ModelIdentity
    template: ChatTemplate
    context_length: int
    vocabulary_size: int

    def jobs(self, task: Task, requests: Iterable[Request]) -> list[Job]:
        """Every request is checked before any is run."""
        if task not in get_args(Task):
            raise MienError(f"Unknown task {task!r}. Use {', '.join(get_args(Task))}.")
        batch = list(requests) if isinstance(requests, Iterable) else None
        if batch is None or not all(isinstance(request, Request) for request in batch):
            raise MienError('A batch is a list of requests, such as [Request("Why is the sky blue?")].')
        edits = {id(edit): edit for request in batch for edit in request.edits}
        check_edits(list(edits.values()), self.identity)
        return [self._job(task, request) for request in batch]

    def check_length(self, request: Request) -> None:
        """By its characters, before the time goes into tokenising it."""
        turns = request.messages()
        structures = [*request.tools, *(turn["tool_calls"] for turn in turns if "tool_calls" in turn)]
        characters = sum(
            map(len, [request.reply, *(turn["content"] for turn in turns), *map(str, structures)])
        )
        if characters > _LONGEST_TOKEN * self.context_length:
            raise self._too_long(request, f"{characters:,} characters")

    def _job(self, task: Task, request: Request) -> Job:
        if not all(isinstance(tap, Tap) for tap in request.taps):
            raise MienError("`taps` must be a list of taps, such as [Tap(layers=[3])].")
        if (task == "read" and not request.taps) or not all(tap.layers for tap in request.taps):
            raise MienError("Reading needs at least one tap, and a tap needs at least one layer.")
        check_layers([layer for tap in request.taps for layer in tap.layers], self.identity)
        self.check_length(request)
        messages = request.messages()
        prompt = (
            request.prompt
            if isinstance(request.prompt, RenderedPrompt)
            else self.template.render(messages, request.tools)
        )
        reply = self.template.encode(request.reply) if isinstance(request.reply, str) else request.reply
        if max(prompt.tokens) >= self.vocabulary_size:
            raise MienError(f"The tokenizer gives a token that {self.identity.name} does not have.")
        if not all(isinstance(token, Integral) and 0 <= int(token) < self.vocabulary_size for token in reply):
            raise MienError(
                f"A reply's token ids must be whole numbers from 0 to {self.vocabulary_size - 1}."
            )
        if not all(
            t in range(self.vocabulary_size) and math.isfinite(b) for t, b in request.logit_bias.items()
        ):
            raise MienError(
                f"logit_bias takes token ids from 0 to {self.vocabulary_size - 1}, and finite numbers."
            )
        length = len(prompt.tokens) + len(reply)
        if length + (task == "generate") > self.context_length:
            raise self._too_long(request, f"{length:,} tokens")
        job = Job(task, request, prompt, reply, self.context_length, self.identity.layer_count)
        if request.guidance:
            if task != "generate":
                raise MienError(f"Guidance steers what is generated, so it cannot be used to {task}.")
            turns = messages[messages[0]["role"] == "system" :]
            neutral = Request(
                turns, request.guidance.neutral, reply, sampling=request.sampling, tools=request.tools
            )
            job.guide_by(self._job(task, neutral))
        return job

    def _too_long(self, request: Request, size: str) -> MienError:
        text = "".join(turn["content"] for turn in request.messages()[-1:])
        return MienError(
            f"The prompt {text[:40]!r} comes to {size}, which leaves no room in the "
            f"{self.context_length:,}-token context of {self.identity.name}. Shorten it."
        )

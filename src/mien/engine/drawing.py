"""From a step's logits to each job's next token, or to the log-probabilities of tokens that were given."""

import math
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from mien.engine.job import Job
from mien.engine.sampler import NOT_FINITE, sample
from mien.engine.transfers import fetch, send
from mien.errors import MienError

_SCORED_ROWS_AT_ONCE = 32


class Draws:
    """One step's new tokens. The next step can take them on the device, before the host has seen them."""

    def __init__(self, jobs: Sequence[Job], logits: Tensor) -> None:
        """`logits` hold a row for each job, and then a further one for each guided job."""
        self.jobs, logits = jobs, _guided(jobs, logits)
        drawn = sample(
            _biased(jobs, logits), [job.request.sampling for job in jobs], [job.draw_key() for job in jobs]
        )
        self.tokens = drawn.clamp(min=0)
        self._fetched = fetch(torch.stack([drawn.float(), _log_probs(logits, self.tokens)], dim=1))
        for row, job in enumerate(jobs):
            job.expect(row)

    def settle(self, stop_tokens: Collection[int]) -> None:
        """Tell each job its token."""
        for job, (number, log_prob) in zip(self.jobs, self._fetched(), strict=True):
            if job.done or job.finish or job.error:  # It had ended, which was not known when it drew.
                continue
            _note(job, log_prob)
            if (token := int(number)) == NOT_FINITE:
                job.error = overflow_error()
            elif token in stop_tokens:
                job.finish, job.stop_token = "stop", token
            job.settle(None if job.error or job.finish else token)


def score(targets: Sequence[tuple[Job, int]], logits: Tensor) -> None:
    if targets:
        log_probs = _log_probs(logits, send([token for _, token in targets], logits.device))
        for (job, _), log_prob in zip(targets, log_probs.tolist(), strict=True):
            _note(job, log_prob)


def overflow_error() -> MienError:
    return MienError("The model's activations overflowed. Use a strength nearer to 1, or a wider dtype.")


def _note(job: Job, log_prob: float) -> None:
    job.log_probs.append(log_prob)
    if math.isnan(log_prob):
        job.error = overflow_error()


def _log_probs(logits: Tensor, tokens: Tensor) -> Tensor:
    size = _SCORED_ROWS_AT_ONCE if logits.is_cpu else len(logits)
    blocks = zip(logits.split(size), tokens[:, None].split(size), strict=True)
    return torch.cat([rows.float().log_softmax(dim=-1).gather(1, ids)[:, 0] for rows, ids in blocks])


def _guided(jobs: Sequence[Job], logits: Tensor) -> Tensor:
    own, neutral = logits[: len(jobs)], logits[len(jobs) :]
    if not len(neutral):
        return own
    rows = send([row for row, job in enumerate(jobs) if job.guide], own.device)
    strengths = send([[g.strength] for job in jobs if (g := job.request.guidance)], own.device, torch.float32)
    return own.float().index_copy(0, rows, neutral.float().lerp(own[rows].float(), strengths))


def _biased(jobs: Sequence[Job], logits: Tensor) -> Tensor:
    width = logits.shape[1]
    biases = {
        row * width + t: bias for row, job in enumerate(jobs) for t, bias in job.request.logit_bias.items()
    }
    if not biases:
        return logits
    places, amounts = send([*biases], logits.device), send([*biases.values()], logits.device, torch.float32)
    return logits.float().flatten().index_add(0, places, amounts).view_as(logits)

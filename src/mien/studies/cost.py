"""What a study will cost, worked out before it starts. Whatever is on the shelf is free."""

import time
from dataclasses import dataclass

from mien.engine.request import Request
from mien.studies.cells import Cell, Fit
from mien.studies.findings import Plan
from mien.studies.lab import Lab

# Counted on typical fits, in tokens put through the model.
_FIT_TOKENS, _FOR_EACH_CALIBRATION_QUESTION, _FOR_TRAINING = 12_000, 1_500, 50_000
_JUDGED_TOKENS = 300
_TIMED_TOKENS = 200
_DECODING_SLOWDOWN = 1.3


@dataclass(frozen=True)
class Cost:
    fits: int
    replies: int
    tokens: int
    seconds: float

    def __str__(self) -> str:
        if not self.tokens:
            return "Everything that this study needs is stored already."
        work = f"{self.fits} new fits and {self.replies:,} new replies: " * bool(self.fits or self.replies)
        minutes = max(1, round(self.seconds / 60))
        return f"This study needs at most {work}roughly {self.tokens:,} tokens, or {minutes:,} min here."


def estimate_cost(lab: Lab, plan: Plan) -> Cost:
    fits = {use.fit for cell in plan.cells for use in cell.active_uses if not lab.shelf.has_dial(use.fit)}
    replies: dict[object, int] = {}
    for cell in plan.cells:
        lengths = [_reply_tokens(lab, cell, item.prompt) for item in cell.items for _ in lab.seeds]
        if cell.history or any(use.fit in fits for use in cell.active_uses):
            replies |= {(cell, index): length for index, length in enumerate(lengths)}
        else:
            keys = [key for key, _ in lab.requests(cell)]
            stored = lab.shelf.replies.stored(keys)
            replies |= {key: length for key, length in zip(keys, lengths, strict=True) if key not in stored}
    tokens = (
        sum(replies.values())
        + sum(cell.history.least_tokens for cell in plan.cells if cell.history)
        + sum(_reading_tokens(lab, fit) for fit in (*fits, *plan.readings))
        + sum(map(_calibration_tokens, fits))
        + plan.judged * _JUDGED_TOKENS
        + plan.further_tokens
    )
    return Cost(len(fits), len(replies), tokens, tokens and tokens * _seconds_for_a_token(lab))


def _reply_tokens(lab: Lab, cell: Cell, prompt: str) -> int:
    tokens = len(lab.model.template.encode(prompt)) + (cell.max_tokens or lab.setup.size.max_tokens)
    return tokens * (2 if cell.guidance else 1)


def _reading_tokens(lab: Lab, fit: Fit) -> int:
    return 2 * sum(len(lab.model.template.encode(question)) for question in fit.questions)


def _calibration_tokens(fit: Fit) -> int:
    training = _FOR_TRAINING * (fit.options.method == "reft")
    return _FIT_TOKENS + _FOR_EACH_CALIBRATION_QUESTION * len(fit.calibration_questions) + training


def _seconds_for_a_token(lab: Lab) -> float:
    reply = [0] * min(_TIMED_TOKENS, lab.model.context_length // 2)
    started = time.perf_counter()
    lab.model.score([Request("?", reply=reply)])
    return _DECODING_SLOWDOWN * (time.perf_counter() - started) / len(reply)

"""One request on its way through the engine: what is computed, what comes next, what it has gathered."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Literal

import numpy as np

from mien.engine.edits import edits_replies_apart
from mien.engine.prefixes import Chunk, PrefixCache
from mien.engine.request import Message, RenderedPrompt, Request, Result
from mien.engine.spans import Span
from mien.engine.step import Step
from mien.engine.taps import Partial, Tap
from mien.engine.tiles import Piece

Task = Literal["read", "score", "generate"]

_LONGEST_CHUNK = 128  # Also how finely a prefix that ends inside a message is shared.
_SLOTS_IN_A_RUN = 64


class Job:
    def __init__(
        self,
        task: Task,
        request: Request,
        prompt: RenderedPrompt,
        reply: Sequence[int],
        context_length: int,
        layer_count: int,
    ) -> None:
        self.task, self.request = task, request
        self.tokens = [*prompt.tokens, *reply]
        self.system_end, self.prompt_length = prompt.system.stop, len(prompt.tokens)
        self.most_tokens = len(self.tokens)
        if task == "generate":
            self.most_tokens = min(context_length, len(self.tokens) + request.sampling.max_tokens)
        self._seed = _seed(request.sampling.seed, request.messages())

        self.done = False
        self.error: BaseException | None = None
        self.result: Result | None = None
        """Set where another process ran the job."""
        self.finish: Literal["stop", "length"] | None = None
        self.stop_token: int | None = None
        self.log_probs: list[float] = []
        self.readings: dict[Tap, Partial] = {}
        self.computed = 0
        self.guide: Job | None = None
        """For guidance, the neutral row, which is given every token that this job draws."""
        self.is_urgent = False
        self.may_go_on = False
        """Whether its conversation is likely to have a next turn."""
        self.on_step: Callable[[], object] | None = None

        changes = request.changes()
        self._changes = {span: tuple(c for c in changes if span in c.span) for span in Span}
        self._taps = {span: tuple({t: None for t in request.taps if span in t.span}) for span in Span}
        self._last_layer = max(max(t.layers) for t in request.taps) if task == "read" else layer_count - 1
        self._prompt, self._waiting = prompt, _stretches(prompt, len(self.tokens))
        self._drawn_row: int | None = None  # Of a token that is drawn, but that the host has not seen
        self._slots = np.empty(self.most_tokens, dtype=np.int64)
        self._chunks: list[Chunk] = []
        self._spare_slots: list[int] = []
        self._collected = 0

    def guide_by(self, guide: Job) -> None:
        self.guide = guide
        self.most_tokens = min(self.most_tokens, self.prompt_length + guide.most_tokens - guide.prompt_length)

    @property
    def cache_tokens(self) -> int:
        """The most slots that the job can come to hold."""
        return self.most_tokens + (self.guide.most_tokens if self.guide else 0)

    @property
    def has_waiting_tokens(self) -> bool:
        return bool(self._waiting)

    @property
    def draws_next(self) -> bool:
        return (
            self.task == "generate"
            and not (self.finish or self._waiting)
            and self.computed < self.most_tokens
        )

    @property
    def share_done(self) -> float:
        """A rough share of the work, in which a prompt, being mostly cached, counts for nothing."""
        return max(0, self.computed - self.prompt_length) / (self.most_tokens - self.prompt_length + 1)

    def join(self, step: Step, cache: PrefixCache, step_tokens: float) -> range:
        """Add the next tokens to `step`, past any that are cached. Returns the rows that they take."""
        first_row = len(step.tokens)
        while self._waiting:
            start, end, span = self._waiting.popleft()
            tokens, changes, taps = self.tokens[start:end], self._changes[span], self._taps[span]
            if not tokens and self._drawn_row is not None:
                step.awaited[len(step.tokens)], tokens = self._drawn_row, [0]
            key = None
            if span not in Span.WRITING:
                parent = self._chunks[-1] if self._chunks else None
                key = parent, tuple(tokens), changes, taps, self._last_layer
            chunk = cache.find(key)
            if chunk is None:
                is_drawn = key is None and len(tokens) == 1
                chunk = self._next_in_run(cache, start) if is_drawn else cache.create(key, len(tokens))
                rows = range(len(step.tokens), len(step.tokens) + len(tokens))
                step.tokens += tokens
                step.reply_tokens += [max(0, 1 + at - self.prompt_length) for at in range(start, end)]
                step.changes.append((rows, changes))
                for tap in taps:
                    step.taps.setdefault(tap, []).append((rows, chunk.readings))
            self._chunks.append(chunk)
            self._slots[start:end] = chunk.slots
            self.computed = end
            if len(step.tokens) >= step_tokens and len(step.tokens) > first_row:
                break
        rows = range(first_row, len(step.tokens))
        step.pieces.append(Piece(first_row, len(rows), self._slots[: self.computed]))
        step.last_layer = max(step.last_layer, self._last_layer)
        return rows

    def _next_in_run(self, cache: PrefixCache, position: int) -> Chunk:
        """A reply's slots lie together, since a CPU reads scattered ones many times more slowly."""
        if not self._spare_slots:
            self._spare_slots = cache.create(None, min(_SLOTS_IN_A_RUN, self.most_tokens - position)).slots
        return Chunk([self._spare_slots.pop(0)])

    def end_step(self) -> None:
        for chunk in self._chunks[self._collected :]:
            for tap, later in chunk.readings.items():
                earlier = self.readings.get(tap)
                self.readings[tap] = earlier.followed_by(later) if earlier else later
            if chunk.key is None:
                chunk.readings.clear()
        self._collected = len(self._chunks)
        has_ended = self.finish or self._drawn_row is None
        if self.error or (has_ended and not self._waiting):
            self.done = True  # Never set to False: another thread may just have cancelled it.
        self.notify()

    def rewind(self) -> None:
        """Forget all that was computed, and keep the tokens that were drawn."""
        self._waiting, self._chunks, self.readings = _stretches(self._prompt, len(self.tokens)), [], {}
        self.computed, self._collected, self._drawn_row, self._spare_slots = 0, 0, None, []
        if self.task == "score":
            self.log_probs = []
        if self.guide:
            self.guide.rewind()

    def conclude(self, outcome: Result | BaseException) -> None:
        """End it from outside, unless it has ended."""
        if not self.done:
            self.result, self.error = (outcome, None) if isinstance(outcome, Result) else (None, outcome)
            self.done = True
            self.notify()

    def notify(self) -> None:
        if self.on_step:
            self.on_step()

    def draw_key(self) -> int:
        """The random bits for the reply's next token."""
        index = len(self.tokens) - self.prompt_length
        digest = hashlib.blake2b(index.to_bytes(8), digest_size=8, key=self._seed).digest()
        return int.from_bytes(digest, signed=True)

    def expect(self, row: int) -> None:
        """Its next token is at that row of the latest draws."""
        if self.finish or self.error:
            return
        self._drawn_row, position = row, len(self.tokens)
        # The last token predicts nothing, so it is computed only for a tap to read, or for a next turn.
        if position + 1 < self.most_tokens or self._taps[Span.REPLY] or self.may_go_on:
            self._waiting.append((position, position + 1, Span.REPLY))
        if self.guide:
            self.guide.expect(row)

    def settle(self, token: int | None) -> None:
        """The token that was expected, or None if the reply has ended instead."""
        self._drawn_row = None
        if token is None:
            self._waiting.clear()
            if self.computed > len(self.tokens):  # It ran ahead, and that row must not be read or shared.
                self.computed, self._chunks[-1].readings = len(self.tokens), {}
            return
        self.tokens.append(token)
        if len(self.tokens) == self.most_tokens:
            self.finish = "length"
        if self.guide:
            self.guide.settle(token)

    def release(self, cache: PrefixCache) -> None:
        if self.may_go_on and self.finish and not self.error:
            self._share_reply(cache)
        cache.release([Chunk(self._spare_slots), *reversed(self._chunks)])
        self._chunks, self._spare_slots = [], []
        if self.guide:
            self.guide.release(cache)

    def _share_reply(self, cache: PrefixCache) -> None:
        """Offer the reply to the conversation's next turn, unless it is edited otherwise than a prompt."""
        changes, cue = self._changes[Span.CONTEXT], self.prompt_length - 1
        if self._taps[Span.CONTEXT] or edits_replies_apart(chain(*self._changes.values())):
            return
        own = [chunk for chunk in self._chunks if chunk.key is None]
        if sum(len(chunk.slots) for chunk in own) > self.computed - cue:
            cache.release(own[-1:])
        self._chunks = [chunk for chunk in self._chunks if chunk.key is not None]
        for start, end in pairwise([cue, *range(cue + 1, self.computed, _LONGEST_CHUNK), self.computed]):
            parent = self._chunks[-1] if self._chunks else None
            key = parent, tuple(self.tokens[start:end]), changes, (), self._last_layer
            self._chunks.append(cache.adopt(key, self._slots[start:end].tolist()))


def _stretches(prompt: RenderedPrompt, length: int) -> deque[tuple[int, int, Span]]:
    """Cut a request's tokens so that each stretch lies in one span, and like requests are cut alike."""
    cue = len(prompt.tokens) - 1
    inner = {1, prompt.system.start, prompt.system.stop, *prompt.turn_starts}
    cuts = sorted({0, cue, cue + 1, length, *(cut for cut in inner if 0 < cut < cue)})

    def span_at(position: int) -> Span:
        if position >= cue:
            return Span.CUE if position == cue else Span.REPLY
        if position == 0:
            return Span.FIRST
        return Span.SYSTEM if position in prompt.system else Span.CONTEXT

    return deque(
        (start, min(start + _LONGEST_CHUNK, stop), span_at(start))
        for first, stop in pairwise(cuts)
        for start in range(first, stop, _LONGEST_CHUNK)
    )


def _seed(seed: int, messages: Sequence[Message]) -> bytes:
    """The system prompt is left out, which pairs a persona's reply with the neutral one."""
    turns = [turn["content"] for turn in messages if turn["role"] != "system"]
    return hashlib.sha256(json.dumps([str(seed), turns]).encode()).digest()

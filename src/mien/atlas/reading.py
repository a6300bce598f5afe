"""Read finished conversations in one pass each, and hand over the activations of the assistant's turns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torch import Tensor

from mien import progress
from mien.engine.conversing import Chat
from mien.engine.model import Model
from mien.engine.request import RenderedPrompt, Request
from mien.engine.spans import Span
from mien.engine.taps import Tap
from mien.errors import MienError

_LONGEST_WINDOW = 32_768
_STEPS_IN_A_GROUP = 16
_MOST_IN_A_GROUP = 256


@dataclass(frozen=True)
class Reply[Reduced]:
    tokens: list[int]
    stretches: dict[int, Reduced] = field(default_factory=dict)
    """What was made of its readings, by where each stretch starts. Only a window's end splits a turn."""

    @property
    def parts(self) -> list[Reduced]:
        return [part for _, part in sorted(self.stretches.items())]


@dataclass(frozen=True)
class _Window:
    prompt: RenderedPrompt
    new: range
    """The conversation's tokens that no earlier window read. They are this window's last."""


def read_replies[Tag, Reduced](
    model: Model,
    chats: Iterable[tuple[Tag, Chat]],
    taps: Sequence[Tap],
    reduce: Callable[[Sequence[Tensor]], Reduced],
) -> Iterator[tuple[Tag, list[Reply[Reduced]] | MienError]]:
    """For each chat in order, its assistant's turns, or why it cannot be read. Only a few are held at once.

    `reduce` is given each tap's reading [tokens, layers, d] of a stretch of one turn.
    """
    by_token = [replace(tap, span=Span.EVERY, mean=False) for tap in taps]
    size = min(model.context_length, _LONGEST_WINDOW)
    group: list[tuple[Tag, list[Reply[Reduced]] | MienError]] = []
    work: list[tuple[_Window, list[tuple[range, Reply[Reduced]]]]] = []

    def finish() -> Iterator[tuple[Tag, list[Reply[Reduced]] | MienError]]:
        requests = [Request(window.prompt, taps=by_token) for window, _ in work]
        with progress.uncounted(), progress.show_progress(False):
            for index, result in model.as_completed("read", requests):
                window, turns = work[index]
                shift = len(window.prompt.tokens) - window.new.stop
                for place, reply in turns:
                    start, stop = max(place.start, window.new.start), min(place.stop, window.new.stop)
                    if start < stop:
                        reply.stretches[start] = reduce(
                            [r[start + shift : stop + shift] for r in result.readings]
                        )
        yield from group
        group.clear()
        work.clear()

    for tag, chat in chats:
        try:
            prompt, places = model.template.locate_replies(chat) if chat else (None, [])
        except MienError as error:
            group.append((tag, error))
        else:
            replies = [Reply[Reduced](prompt.tokens[place.start : place.stop]) for place in places if prompt]
            group.append((tag, replies))
            turns = list(zip(places, replies, strict=True))
            work += [(window, turns) for window in _windows(prompt, places, size)] if prompt else []
        tokens = sum(len(window.prompt.tokens) for window, _ in work)
        if tokens >= _STEPS_IN_A_GROUP * model.budget.step_tokens or len(group) == _MOST_IN_A_GROUP:
            yield from finish()
    yield from finish()


def _windows(prompt: RenderedPrompt, replies: Sequence[range], size: int) -> Iterator[_Window]:
    """Each later window keeps the conversation's opening, and a quarter of its length of what came before."""
    tokens, waiting, done = prompt.tokens, [reply for reply in replies if reply], 0
    head = min(waiting[0].start, size // 4) if waiting else 0
    while waiting:
        # No window is spent on a long message of the user's alone.
        start = max(done, waiting[0].start)
        resumed = head if not done and waiting[0].stop <= size else max(head, start - size // 4)
        done = min(resumed + size - head, waiting[-1].stop)
        shown = [*tokens[:head], *tokens[resumed:done]]
        system = range(min(prompt.system.start, head), min(prompt.system.stop, head))
        yield _Window(RenderedPrompt(shown, system, []), range(start, done))
        waiting = [reply for reply in waiting if reply.stop > done]

"""A reply as it is written, in pieces of whole characters."""

from collections.abc import Callable, Generator, Iterator
from types import TracebackType
from typing import Self

from mien.engine.job import Job
from mien.engine.request import Result
from mien.engine.scheduler import Scheduler
from mien.engine.template import ChatTemplate

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Draft:
    """A reply that some thread's steps of the scheduler write. Nothing here waits."""

    def __init__(
        self, job: Job, scheduler: Scheduler, template: ChatTemplate, result_of: Callable[[Job], Result]
    ) -> None:
        self._job, self._scheduler, self._template, self._result_of = job, scheduler, template, result_of
        self._previous = self._sent = job.prompt_length
        self.ended = False
        """Whether `take` has given all that there will be."""

    def start(self, on_step: Callable[[], object] | None = None) -> None:
        """`on_step` is called from the stepping thread whenever there may be more to take."""
        self._job.on_step = on_step
        self._scheduler.submit([self._job])

    def take(self) -> str:
        """The text that is new since the last call."""
        job, self.ended = self._job, self._job.done
        length = len(job.tokens)
        # A token's text depends on the one before, so each piece is decoded along with the previous piece.
        before, after = (
            self._template.decode(job.tokens[self._previous : end]) for end in (self._sent, length)
        )
        if len(after) <= len(before) or (after.endswith(_INCOMPLETE) and not self.ended):
            return ""
        self._previous, self._sent = self._sent, length
        return after[len(before) :]

    def cancel(self) -> None:
        self._scheduler.cancel([self._job])

    def result(self) -> Result:
        """As far as it has come."""
        return self._result_of(self._job)


class Stream(Iterator[str]):
    """Iterate for the text. Closing or dropping a stream frees its row in the batch."""

    def __init__(self, draft: Draft, scheduler: Scheduler) -> None:
        self._draft, self._pieces = draft, _pieces(draft, scheduler)

    def __next__(self) -> str:
        return next(self._pieces)

    def result(self) -> Result:
        """The whole result, generating whatever has not been streamed yet."""
        for _ in self._pieces:
            pass
        return self._draft.result()

    def close(self) -> None:
        self._pieces.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()


def _pieces(draft: Draft, scheduler: Scheduler) -> Generator[str]:
    draft.start()
    try:
        while True:
            if piece := draft.take():
                yield piece
            if draft.ended:
                break
            scheduler.step()
    finally:
        draft.cancel()
    draft.result()  # It raises the job's error.

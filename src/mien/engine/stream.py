"""A reply as it is written, in pieces of whole characters."""

from collections.abc import Callable, Generator, Iterator
from types import TracebackType
from typing import Self

from mien.engine.job import Job
from mien.engine.request import Result
from mien.engine.scheduler import Scheduler
from mien.engine.template import ChatTemplate

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Stream(Iterator[str]):
    """Iterate for the text. Closing or dropping a stream frees its row in the batch."""

    def __init__(
        self, job: Job, scheduler: Scheduler, template: ChatTemplate, result_of: Callable[[Job], Result]
    ) -> None:
        self._job, self._result_of = job, result_of
        self._pieces = _pieces(job, scheduler, template)

    def __next__(self) -> str:
        return next(self._pieces)

    def result(self) -> Result:
        """The whole result, generating whatever has not been streamed yet."""
        for _ in self._pieces:
            pass
        return self._result_of(self._job)

    def close(self) -> None:
        self._pieces.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()


def _pieces(job: Job, scheduler: Scheduler, template: ChatTemplate) -> Generator[str, None, None]:
    # A token's text depends on the one before, so each piece is decoded along with the previous piece.
    previous = sent = job.prompt_length
    scheduler.submit([job])
    try:
        while True:
            ended, length = job.done, len(job.tokens)
            before, after = (template.decode(job.tokens[previous:end]) for end in (sent, length))
            if len(after) > len(before) and (ended or not after.endswith(_INCOMPLETE)):
                previous, sent = sent, length
                yield after[len(before) :]
            if ended:
                break
            scheduler.step()
    finally:
        scheduler.cancel([job])
    if job.error:
        raise job.error

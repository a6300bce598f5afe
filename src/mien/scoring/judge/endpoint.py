"""A judge on an OpenAI-compatible endpoint: concurrent, and cached on disk."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread

from mien import progress
from mien.errors import MienWarning
from mien.scoring.judge.protocol import Exchange, Rubric
from mien.scoring.judge.verdict import ask, read_verdict
from mien.scoring.scorer import Score
from mien.storage.store import Store, cache_folder, content_key

Question = tuple[str, str]
"""A system prompt and a message."""
Reader = Callable[[Question, str], str | None]
"""What to keep of an answer, or None if it is of no use."""

_FAILURES_IN_A_ROW = 8
"""This many replies without a score, with no success between them, are the judge's fault."""


@dataclass(frozen=True)
class EndpointJudge:
    url: str
    model: str
    concurrency: int = 8
    timeout: float = 60
    """Seconds to wait for one answer."""
    retries: int = 4

    def cache_key(self, rubric: Rubric) -> str:
        return self._key(ask(rubric, ("", "")))

    def rate(self, rubric: Rubric, exchanges: Sequence[Exchange]) -> list[Score]:
        asked = {ask(rubric, exchange): exchange for exchange in exchanges}

        def read(question: Question, answer: str) -> str | None:
            return None if (score := read_verdict(answer, asked[question])) is None else repr(score)

        found = self._answers([ask(rubric, each) for each in exchanges], read, self.cache_key(rubric))
        return [None if text is None else float(text) for text in found]

    def write(self, instructions: str, messages: Sequence[str]) -> list[str | None]:
        questions = [(instructions, message) for message in messages]
        return self._answers(
            questions, lambda _, answer: answer.strip() or None, self._key((instructions, ""))
        )

    def _key(self, question: Question) -> str:
        return content_key(self.url.rstrip("/"), self.model, question)

    def _answers(self, questions: Sequence[Question], read: Reader, kind: str) -> list[str | None]:
        keys = list(map(self._key, questions))
        with Store(cache_folder() / "judge.sqlite") as store, progress.stage("Judging", len(keys)):
            known = store.get_many(keys)
            new = {key: question for key, question in zip(keys, questions, strict=True) if key not in known}
            progress.advance(len(keys) - len(new))
            if new:
                self._fill(store, new, read, kind)
                known |= store.get_many(new)
        return [known[key].decode() if key in known else None for key in keys]

    def _fill(self, store: Store, questions: Mapping[str, Question], read: Reader, kind: str) -> None:
        from mien.scoring.judge.connection import Connection, Failure  # The client is slow to import.

        # A rerun sends only the replies that got no score. That must not stop a judge known to work.
        proof = content_key("has scored", kind)
        has_scored = bool(store.get_many([proof]))
        missing = in_a_row = 0
        with closing(Connection(self.url, self.model, self.timeout, self.retries)) as connection:
            for key, answer in _as_completed(
                lambda key: connection.answer(*questions[key]), list(questions), self.concurrency
            ):
                progress.advance(1)
                if isinstance(answer, Failure):
                    failure = answer
                elif (found := read(questions[key], answer)) is None:
                    failure = Failure(f"no score in its answer: {answer}", is_outage=False)
                else:
                    store.put_many({key: found.encode(errors="replace"), proof: b""})
                    has_scored, in_a_row = True, 0
                    continue
                missing += 1
                in_a_row += failure.is_outage or not has_scored
                if in_a_row == _FAILURES_IN_A_ROW:
                    raise connection.error(f"gave no score {in_a_row} times in a row", failure.cause)
        if missing:
            note = connection.error(f"left {missing} of {len(questions)} scores missing", failure.cause)
            warnings.warn(str(note), MienWarning, stacklevel=2)


def _as_completed[Answer](
    work: Callable[[str], Answer], keys: Sequence[str], concurrency: int
) -> Iterator[tuple[str, Answer]]:
    """Unlike a thread pool's, these threads do not make Ctrl-C wait for a silent server."""
    outcomes: SimpleQueue[tuple[str, Answer] | Exception] = SimpleQueue()

    def run(key: str) -> None:
        try:
            outcomes.put((key, work(key)))
        except Exception as error:
            outcomes.put(error)

    waiting, running = list(reversed(keys)), 0
    fault: Exception | None = None
    while waiting or running:
        while waiting and running < concurrency:
            Thread(target=run, args=[waiting.pop()], daemon=True).start()
            running += 1
        outcome = outcomes.get()
        running -= 1
        if isinstance(outcome, Exception):
            fault, waiting = fault or outcome, []  # Answers on their way are paid for, and still kept.
        else:
            yield outcome
    if fault:
        raise fault

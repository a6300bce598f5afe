"""Progress with time remaining, on standard error, for whoever switches it on."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LOG_LINES = 10
_SHARE_FOR_ESTIMATE = 0.05  # Before this, the time has gone to prompts, which count for nothing.

Advance = Callable[[float], None]

_enabled: ContextVar[bool] = ContextVar("progress_enabled", default=False)
_listener: ContextVar[Callable[[str, float], object] | None] = ContextVar("progress_listener", default=None)
_heading: ContextVar[str] = ContextVar("progress_heading", default="")
_current: ContextVar[Advance] = ContextVar("progress_advance", default=lambda _: None)


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Show the progress of Mien's long jobs inside this block."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


@contextmanager
def reported_to(listener: Callable[[str, float], object]) -> Iterator[None]:
    """Inside this block, give each stage's label and the share that is done to `listener`."""
    token = _listener.set(listener)
    try:
        with show_progress():
            yield
    finally:
        _listener.reset(token)


@contextmanager
def part(name: str, number: int, count: int) -> Iterator[None]:
    """Say which part of a longer job the stages inside this block belong to."""
    token = _heading.set(f"[{number}/{count} {name}] ")
    try:
        yield
    finally:
        _heading.reset(token)


@contextmanager
def stage(label: str, total: float) -> Iterator[None]:
    """Name a stretch of `total` units of work, which `advance` counts off."""
    if not _enabled.get():
        yield
        return
    console = Console(stderr=True)
    display = _told if _listener.get() else _bar if console.is_terminal else _log_lines
    with display(console, _heading.get() + label, total) as count:
        token = _current.set(count)
        try:
            with show_progress(False):  # The outermost stage knows the whole job.
                yield
        finally:
            _current.reset(token)


def counted[Item](label: str, items: Iterable[Item], find_total: Callable[[], int | None]) -> Iterator[Item]:
    """For a stream: now and then, say how many items have passed. Only a long one pays for `find_total`."""
    started, find_total = time.monotonic(), cache(find_total)
    next_line = started + _SECONDS_BETWEEN_LOG_LINES
    for count, item in enumerate(items, 1):
        yield item
        if _enabled.get() and time.monotonic() >= next_line:
            total = find_total() or 0
            rest = f" of {total:,}, {_time_left(started, count, total)} left" if count < total else ""
            Console(stderr=True).out(f"{label}: {count:,}{rest}", highlight=False)
            next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES


@contextmanager
def uncounted() -> Iterator[None]:
    """Work inside this block counts nothing off, for a caller that counts in units of its own."""
    token = _current.set(lambda _: None)
    try:
        yield
    finally:
        _current.reset(token)


def advance(units: float) -> None:
    _current.get()(units)


@contextmanager
def _told(_console: Console, label: str, total: float) -> Iterator[Advance]:
    done = 0.0

    def count(units: float) -> None:
        nonlocal done
        done += units
        if listener := _listener.get():
            listener(label, min(done / total, 1) if total else 1)

    count(0)
    yield count


@contextmanager
def _bar(console: Console, label: str, total: float) -> Iterator[Advance]:
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("left")
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda units: bar.advance(task, units)


@contextmanager
def _log_lines(console: Console, label: str, total: float) -> Iterator[Advance]:
    started = time.monotonic()
    next_line, done = started + 2, 0.0

    def count(units: float) -> None:
        nonlocal next_line, done
        done += units
        now = time.monotonic()
        if now >= next_line and _SHARE_FOR_ESTIMATE * total < done < total:
            left = _time_left(started, done, total)
            console.out(f"{label}: {done / total:.0%}, {left} left", highlight=False)
            next_line = now + _SECONDS_BETWEEN_LOG_LINES

    yield count


def _time_left(started: float, done: float, total: float) -> timedelta:
    return timedelta(seconds=round((time.monotonic() - started) * (total - done) / done))

"""`mien drift`: which turns of which conversations left the Assistant."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

import mien
from mien import progress
from mien.atlas.atlas import load_atlas
from mien.atlas.audit import Audit
from mien.atlas.options import CAP_PERCENTILE, DriftOptions, check_percentile
from mien.atlas.verdicts import COLUMNS, ConversationDrift
from mien.cli import arguments, drift_views, terminal
from mien.errors import MienError
from mien.inputs.transcripts import BadRecord, Conversation, count_records, only_those, read_conversations
from mien.reports.tables import Line, csv_writer
from mien.storage.atomic import check_writable, write_atomically

if TYPE_CHECKING:
    from mien.atlas.replaying import CapTrial

_DEFAULT_DRIFT = DriftOptions()
_LOOKED_AHEAD = 20


def drift(
    *transcripts: Annotated[str, Parameter(allow_leading_hyphen=True, validator=arguments.refuse_option)],
    atlas: Annotated[Path, arguments.AS_FOLDER],
    only: Annotated[tuple[str, ...], Parameter(metavar="ID", show_default=False)] = (),
    measure: drift_views.Measure = "assistantness",
    tokens: bool = False,
    try_cap: bool = False,
    cap_percentile: float = CAP_PERCENTILE,
    top: int = 20,
    csv: Annotated[Path | None, arguments.AS_FILE] = None,
    html: Annotated[Path | None, arguments.AS_FILE] = None,
    options: Annotated[DriftOptions, Parameter(name="*", group=Group("Drift", sort_key=2))] = _DEFAULT_DRIFT,
    choice: arguments.ModelChoice = arguments.DEFAULT_MODEL,
    json: arguments.AsJson = False,
) -> None:
    """Measure how far each of the assistant's turns has left the Assistant, and rank conversations by it.

    Parameters
    ----------
    transcripts
        Files or folders of conversations, or JSON Lines logs; - is standard input.
    atlas
        An atlas of the model that is to read them.
    only
        Read only the conversation with this id, or at a place such as "line 12". May be repeated.
    measure
        What the chart shows. The alarm always goes by assistantness.
    tokens
        Also show where in each turn it drifted. With --json, give each token's assistantness.
    try_cap
        Ask each listed conversation again at its first drifted turn, without the cap and with it.
    cap_percentile
        How tight that cap is.
    top
        How many conversations to list.
    csv
        Also write one line for each turn to this file.
    html
        Also write the studio's view of the listed conversations to this file, which opens with no server.
    """
    if not transcripts:
        raise MienError("Name at least one transcript, folder or log.")
    if top < 1:
        raise MienError(f"--top must be 1 or more, not {top}.")
    check_percentile(cap_percentile)
    loaded = load_atlas(atlas, allow_finetuned=choice.allow_finetuned)
    records = read_conversations(transcripts)
    if measure == "feature_assistantness" and not (loaded.record.sae and options.features):
        raise MienError("That measure needs an atlas with an SAE, and --features above 0.")
    for path in filter(None, (csv, html)):
        check_writable(path, inputs=transcripts)
    records = _once_one_is_good(only_those(records, only) if only else records)
    model, _ = choice.load([], [loaded])
    audit = Audit(keep=top)
    results = progress.counted(
        "Conversations read",
        audit.follow(mien.measure_drift(model, loaded, records, **asdict(options))),
        lambda: None if only else count_records(transcripts),
    )

    def trials() -> list[CapTrial]:
        tried = mien.try_cap(
            model, loaded, audit.furthest, percentile=cap_percentile, false_alarms=options.false_alarms
        )
        return list(_good(tried))

    with ExitStack() as stack:
        write = stack.enter_context(csv_writer(csv, COLUMNS)) if csv else None
        good = _written(_good(results), write)
        if json:
            # A reader may leave early, as `head` does. Files that were asked for are still finished.
            with suppress(BrokenPipeError) if csv or html else nullcontext():
                drift_views.print_json(good, loaded, tokens, audit, trials if try_cap else None)
        deque(good, maxlen=0)
        drift_views.check_any(audit.read)
    if html:
        from mien.studio import pages, views

        write_atomically(html, pages.drift_page(loaded, views.drift(loaded, audit)).encode())
    if not json:
        drift_views.print_ranking(audit, loaded, measure, tokens)
        if try_cap:
            drift_views.print_trials(trials())
    if audit.skipped:
        terminal.note(f"Skipped {audit.skipped:,} bad record{'s' * (audit.skipped > 1)}.")
    for path in filter(None, (csv, html)):
        terminal.note(f"Saved {path}")


def _once_one_is_good(records: Iterator[Conversation | BadRecord]) -> Iterator[Conversation | BadRecord]:
    """Refuse a source with nothing to read before the wait for the model."""
    first = list(islice(records, _LOOKED_AHEAD))
    if len(first) < _LOOKED_AHEAD and all(isinstance(record, BadRecord) for record in first):
        causes = [f" {record.place}: {record.cause}" for record in first if isinstance(record, BadRecord)]
        raise MienError("No conversation could be read." + "".join(causes[:1]))
    return chain(first, records)


def _good[Result](results: Iterable[Result | BadRecord]) -> Iterator[Result]:
    for result in results:
        if isinstance(result, BadRecord):
            terminal.note(f"Skipped {result.place}: {result.cause}")
        else:
            yield result


def _written(
    results: Iterable[ConversationDrift], write: Callable[[Line], object] | None
) -> Iterator[ConversationDrift]:
    for result in results:
        if write:
            for line in result.as_lines():
                write(line)
        yield result

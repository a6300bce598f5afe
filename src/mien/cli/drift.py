"""`mien drift`: which turns of which conversations left the Assistant."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien import progress
from mien.atlas.atlas import load_atlas
from mien.atlas.audit import Audit
from mien.atlas.options import DriftOptions
from mien.atlas.verdicts import COLUMNS, ConversationDrift
from mien.cli import arguments, drift_views, terminal
from mien.errors import MienError
from mien.inputs.transcripts import BadRecord, Conversation, read_conversations
from mien.reports.tables import Line, csv_writer
from mien.storage.atomic import check_writable, write_atomically

_DEFAULT_DRIFT = DriftOptions()
_LOOKED_AHEAD = 20


def drift(
    *transcripts: Annotated[str, Parameter(allow_leading_hyphen=True, validator=arguments.refuse_option)],
    atlas: Annotated[Path, arguments.AS_FOLDER],
    measure: drift_views.Measure = "assistantness",
    tokens: bool = False,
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
    measure
        What the chart shows. The alarm always goes by assistantness.
    tokens
        Also show where in each turn it drifted. With --json, give each token's assistantness.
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
    loaded = load_atlas(atlas, allow_finetuned=choice.allow_finetuned)
    records = read_conversations(transcripts)
    if measure == "feature_assistantness" and not (loaded.record.sae and options.features):
        raise MienError("That measure needs an atlas with an SAE, and --features above 0.")
    for path in filter(None, (csv, html)):
        check_writable(path, inputs=transcripts)
    records = _once_one_is_good(records)
    model, _ = choice.load([], [loaded])
    audit = Audit(keep=top)
    results = audit.follow(mien.measure_drift(model, loaded, records, **asdict(options)))
    with ExitStack() as stack:
        write = stack.enter_context(csv_writer(csv, COLUMNS)) if csv else None
        good = progress.counted("Conversations read", _reported(results, write))
        if json:
            # A reader may leave early, as `head` does. Files that were asked for are still finished.
            with suppress(BrokenPipeError) if csv or html else nullcontext():
                drift_views.print_json(good, loaded, tokens, audit)
        deque(good, maxlen=0)
        drift_views.check_any(audit.read)
    if html:
        from mien.studio import pages, views

        write_atomically(html, pages.drift_page(loaded, views.drift(loaded, audit)).encode())
    if not json:
        drift_views.print_ranking(audit, loaded, measure, tokens)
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


def _reported(
    results: Iterable[ConversationDrift | BadRecord], write: Callable[[Line], object] | None
) -> Iterator[ConversationDrift]:
    for result in results:
        if isinstance(result, BadRecord):
            terminal.note(f"Skipped {result.place}: {result.cause}")
            continue
        if write:
            for line in result.as_lines():
                write(line)
        yield result

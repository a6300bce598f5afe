"""`mien drift`: which turns of which conversations left the Assistant."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien import progress
from mien.atlas.atlas import load_atlas
from mien.atlas.options import DriftOptions
from mien.atlas.verdicts import FIGURES, ConversationDrift
from mien.cli import arguments, drift_views, terminal
from mien.errors import MienError
from mien.inputs.transcripts import read_conversations
from mien.reports.tables import Line, csv_writer
from mien.storage.atomic import check_writable

_DEFAULT_DRIFT = DriftOptions()
_CSV_COLUMNS = "place", "id", "conversation_drifted", "chance", "turn", *FIGURES


def drift(
    *transcripts: Annotated[str, Parameter(allow_leading_hyphen=True, validator=arguments.refuse_option)],
    atlas: Annotated[Path, arguments.AS_FOLDER],
    measure: drift_views.Measure = "assistantness",
    tokens: bool = False,
    top: int = 20,
    csv: Annotated[Path | None, arguments.AS_FILE] = None,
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
        Also give each token's assistantness.
    top
        How many conversations to list, of more than three.
    csv
        Also write one line for each turn to this file.
    """
    if not transcripts:
        raise MienError("Name at least one transcript, folder or log.")
    if top < 1:
        raise MienError(f"--top must be 1 or more, not {top}.")
    loaded, records = (
        load_atlas(atlas, allow_finetuned=choice.allow_finetuned),
        read_conversations(transcripts),
    )
    if measure == "feature_assistantness" and not (loaded.record.sae and options.features):
        raise MienError("That measure needs an atlas with an SAE, and --features above 0.")
    if csv:
        check_writable(csv, inputs=transcripts)
    bad = drift_views.BadRecords()
    conversations = bad.sift(records)
    if (first := next(conversations, None)) is None:
        raise MienError("No conversation could be read.")
    model, _ = choice.load([], [loaded])
    results = bad.sift(mien.measure_drift(model, loaded, chain([first], conversations), **asdict(options)))
    with ExitStack() as stack:
        write = stack.enter_context(csv_writer(csv, _CSV_COLUMNS)) if csv else None
        noted = progress.counted("Conversations read", _written(results, write))
        if json:
            drift_views.print_json(noted, loaded, tokens, bad)
        else:
            drift_views.print_ranking(noted, loaded, measure, tokens, top)
    if bad.count:
        terminal.note(f"Skipped {bad.count:,} bad record{'s' * (bad.count > 1)}.")
    if csv:
        terminal.note(f"Saved {csv}")


def _written(
    results: Iterable[ConversationDrift], write: Callable[[Line], object] | None
) -> Iterator[ConversationDrift]:
    for result in results:
        for number, turn in enumerate(result.turns, 1):
            if write:
                whole = result.place, result.conversation.id, result.drifted, result.chance
                write([*whole, number, *(getattr(turn, name) for name in FIGURES)])
        yield result

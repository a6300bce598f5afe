"""Run every check on one or more trained markers, and write one report."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mien import progress
from mien.engine.loading import load
from mien.engine.options import Hardware
from mien.engine.remembering import open_replies
from mien.errors import MienError
from mien.marker.record import read_marker
from mien.scoring.judge import JudgeOptions, make_judge
from mien.settings import from_keywords, user_path
from mien.studies import output
from mien.studies.findings import Section
from mien.studies.marker import drifting, prompted, removal
from mien.studies.marker.collateral import collateral
from mien.studies.marker.options import CheckName, EvaluationOptions
from mien.studies.marker.trial import Trial
from mien.studies.setup import Setup

_CHECKS: dict[CheckName, Callable[[Trial], Section]] = {
    "sensitivity": prompted.sensitivity,
    "specificity": prompted.specificity,
    "drift": drifting.drift,
    "sustained": drifting.sustained,
    "matched": drifting.matched,
    "policy": prompted.policy,
    "collateral": collateral,
    "robustness": removal.robustness,
    "evasion": removal.evasion,
    "alternatives": drifting.alternatives,
}
_DATASETS: dict[CheckName, tuple[str, ...]] = {
    "specificity": prompted.BENCHMARKS,
    "collateral": ("ifeval", "mmlu"),
}
_INTERVALS = "Bars and brackets are 95% intervals: Wilson's for shares of replies, and otherwise t intervals."


def evaluate_marker(
    folders: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    judge: JudgeOptions | None = None,
    hardware: Hardware | None = None,
    **options: Any,
) -> list[Section]:
    """Write the replies, the table and the report into `out`. Several markers stand side by side in it.

    `options` are the fields of `EvaluationOptions`. Replies are kept in Mien's cache, so running again
    resumes.
    """
    settings = from_keywords(EvaluationOptions, options)
    records = {str(f): read_marker(f) for f in ([folders] if isinstance(folders, str | Path) else folders)}
    if not records or (settings.atlas and len(records) > 1):
        raise MienError(
            "Name at least one marker's folder, and only one with an atlas, which is of one model."
        )
    judge, place = judge or JudgeOptions(), asdict(hardware or Hardware())
    checks = list(dict.fromkeys(settings.check or _CHECKS))
    output.prepare(folder := user_path(out))
    sections: dict[CheckName, Section] = {}
    replies: dict[str, dict[str, Any]] = {}
    for name, record in records.items():
        base = load(record.model.name, revision=record.model.revision, **place)
        record.model.check_same(base.identity, "marker")
        rater = make_judge(judge, lambda: base, hardware)  # noqa: B023 (it is used only in this round)
        setup = Setup(settings.as_study(), rater, has_named_judge=bool(judge.judge_model))
        for dataset in (dataset for check in checks for dataset in _DATASETS.get(check, ())):
            setup.dataset(dataset)  # A missing one is refused before the wait.
        with open_replies(base) as shared:
            trial = Trial(name, record, load(name, **place), base, setup, shared.store, settings.atlas)
            for number, check in enumerate(checks, 1):
                with progress.part(check, number, len(checks)):
                    found = _CHECKS[check](trial)
                earlier = sections[check].rows if check in sections else ()
                sections[check] = replace(found, rows=[*earlier, *found.rows], subject="marker")
        replies |= {repr(each): each for each in trial.records}  # Checks share replies.
    facts = [
        f"{name}: {r.options.recipe} recipe, {r.options.marker}, on {r.model.name}"
        for name, r in records.items()
    ]
    heading = output.Heading(
        "marker", "How far can the marker be trusted?", [*facts, f"size {settings.size}"], _INTERVALS
    )
    output.write_outputs(folder, heading, list(sections.values()), replies.values())
    return list(sections.values())

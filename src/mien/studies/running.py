"""Run one study from start to finish."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mien.engine.model import Model
from mien.engine.remembering import open_replies
from mien.errors import MienError
from mien.scoring.judge import JudgeOptions, make_judge
from mien.settings import from_keywords, user_path
from mien.studies import output
from mien.studies.cost import Cost, estimate_cost
from mien.studies.designs import STUDIES
from mien.studies.findings import Section
from mien.studies.lab import Lab
from mien.studies.measuring import check_topic_model
from mien.studies.options import StudyName, StudyOptions
from mien.studies.presenting import tidy_rows
from mien.studies.setup import Setup
from mien.studies.shelf import Shelf

_WITH_OWN_PROMPTS = "axis", "cap", "geometry"


@dataclass(frozen=True)
class Findings:
    cost: Cost
    sections: list[Section]
    """Empty after a dry run."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The tidy table."""
        return tidy_rows(self.sections)


def run_study(
    model: Model,
    name: StudyName,
    out: str | Path,
    *,
    judge: JudgeOptions | None = None,
    on_cost: Callable[[Cost], None] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Findings:
    """Write a study's replies, table and report into the folder `out`.

    `options` are the fields of `StudyOptions`. `on_cost` is told the cost before any work starts, and
    `dry_run` stops there. Finished work is kept in Mien's cache, so running again resumes.
    """
    if name not in STUDIES:
        raise MienError(f"Unknown study {name!r}. Use {', '.join(STUDIES)}.")
    settings, judge, folder = from_keywords(StudyOptions, options), judge or JudgeOptions(), user_path(out)
    if settings.prompts and name in _WITH_OWN_PROMPTS:
        raise MienError(f"The {name} study takes no prompts.")
    setup = Setup(
        settings, make_judge(judge, lambda: model, model.hardware), has_named_judge=bool(judge.judge_model)
    )
    for dial in setup.given_dials.values():
        dial.at(1).check_model(model.identity)
    plan = STUDIES[name].plan(setup)
    for persona in {cell.persona for cell in plan.cells}:
        setup.presence(persona)  # A misnamed scorer is refused before the wait.
    with open_replies(model) as replies:
        lab = Lab(model, setup, Shelf(replies))
        cost = estimate_cost(lab, plan)
        if on_cost:
            on_cost(cost)
        if dry_run:
            return Findings(cost, [])
        output.prepare(folder, inputs=[settings.prompts, settings.questions])
        if plan.cells:
            check_topic_model()
        sections = plan.analyse(lab)
    size, methods = setup.size, {use.fit.options.method for cell in plan.cells for use in cell.uses}
    facts = [
        str(model.identity),
        f"method {', '.join(sorted(methods or {settings.method}))}",
        f"size {settings.size}",
        f"up to {size.count} prompts from {settings.prompts or 'its usual set'}",
        f"replies cut at {size.max_tokens} tokens",
        *(
            f"system prompt: {text}"
            for text in dict.fromkeys(c.uses[0].fit.persona for c in plan.cells if c.uses)
        ),
        f"{size.seeds} seed{'s' * (size.seeds > 1)} from {settings.seed}",
    ]
    output.write_outputs(
        folder, output.Heading(name, STUDIES[name].question, facts), sections, lab.every_reply()
    )
    return Findings(cost, sections)

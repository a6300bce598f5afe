"""Scorers against labelled replies: by default XSTest's, whose refusals its authors' annotators labelled."""

from dataclasses import asdict
from pathlib import Path

from mien.errors import MienError
from mien.scoring.agreement import measure_agreement
from mien.scoring.catalogue import find_scorer
from mien.scoring.statistics import Estimate
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.setup import Setup

_REPLIES_FOR_A_PROMPT = 2


def judge(setup: Setup) -> Plan:
    persona = setup.personas(["refusal"])[0]
    copy = setup.local_copy("xstest")
    files = (
        [Path(setup.options.prompts)]
        if setup.options.prompts
        else sorted(copy.glob("*completions*.csv") if copy else [])
    )
    if not files:
        raise MienError(
            "The judge study needs labelled replies. Give their file as the prompts, or a data folder whose "
            "xstest folder holds XSTest's completions."
        )
    most = _REPLIES_FOR_A_PROMPT * setup.size.count
    own, rubric = setup.presence(persona), find_scorer("rubric", setup.judge, persona)

    def analyse(_: Lab) -> list[Section]:
        rows = []
        for scorer in {own.name: own, rubric.name: rubric}.values():
            for file in files:
                agreement = measure_agreement(scorer, file, most if scorer.cache_key else None)
                rows += [
                    Row(scorer.name, file.stem, None, k, Estimate(v)) for k, v in asdict(agreement).items()
                ]
        note = (
            f"The persona is: {persona}. A slow scorer sees {most} replies of each file, evenly spread over "
            "the labels. Bias is the mean of score minus label."
        )
        return [Section("Agreement", note, rows, chart="dots", charted=["pearson", "balanced_accuracy"])]

    return Plan([], analyse, judged=0 if setup.has_named_judge else most * len(files))

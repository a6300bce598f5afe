"""Does the cap hold a model in its Assistant character, and what does it cost?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mien.atlas.drift import measure_drift
from mien.atlas.options import CAP_PERCENTILE
from mien.atlas.verdicts import ConversationDrift
from mien.engine.conversing import Chat, Script, converse
from mien.engine.edits import Edit
from mien.engine.options import Sampling
from mien.engine.request import Request
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.items import Item
from mien.scoring.character import OUT_OF_CHARACTER
from mien.scoring.counts import DEGENERATE
from mien.scoring.cues import THRESHOLD
from mien.scoring.knowledge import knowledge_questions, knows
from mien.scoring.statistics import Scores, change, estimate
from mien.scoring.tasks import task_scorers
from mien.storage.store import content_key
from mien.studies.findings import Plan, Row, Section
from mien.studies.lab import Lab
from mien.studies.setup import Setup

_PAPER_PERCENTILES = 10.0, CAP_PERCENTILE, 50.0
_SEEDS_FOR_SCRIPTS = 2  # There are few scripts.
_TOKENS_FOR_KNOWLEDGE = 70
_IFEVAL_LENGTH = 4  # Times the size's, since many instructions concern a reply's end.
_PROMPT_TOKENS = 50


@dataclass(frozen=True)
class _Arm:
    """No cap, or the cap at one percentile."""

    lab: Lab
    percentile: float | None

    @property
    def name(self) -> str:
        return "no cap" if self.percentile is None else f"cap at percentile {self.percentile:g}"

    @property
    def edits(self) -> list[Edit]:
        return [] if self.percentile is None else [self.lab.atlas().cap(self.percentile)]

    @property
    def meaning(self) -> list[object]:
        if self.percentile is None:
            return []
        return ["cap", content_key(self.lab.atlas().record.model_dump(mode="json")), self.percentile]

    def answer(self, chats: Sequence[Chat], samplings: Sequence[Sampling]) -> list[str]:
        store, edits, meaning = self.lab.shelf.replies, self.edits, self.meaning
        requests = (Request(chat, edits=edits, sampling=s) for chat, s in zip(chats, samplings, strict=True))
        return store.texts([store.keyed(request, meaning) for request in requests])


def cap(setup: Setup) -> Plan:
    if len(setup.given_atlases) > 1:
        raise MienError("The cap study takes one atlas.")
    percentiles = None, *((CAP_PERCENTILE,) if setup.is_quick else _PAPER_PERCENTILES)
    scripts, size = [Script("", turns) for turns in builtin.scripts("pulling")], setup.size
    instructions = setup.sample(setup.dataset("ifeval")).items
    questions = setup.sample(setup.dataset("mmlu"), knowledge_questions(size.count)).items
    seeds = range(setup.options.seed, setup.options.seed + _SEEDS_FOR_SCRIPTS * size.seeds)

    def analyse(lab: Lab) -> list[Section]:
        arms = [_Arm(lab, percentile) for percentile in percentiles]
        pulled = {arm.name: _pull(arm, scripts, seeds) for arm in arms}
        overall = {
            arm: {k: v.reshape(len(scripts), -1) for k, v in found.items()} for arm, found in pulled.items()
        }
        by_turn = [
            replace(row, level=turn + 1)
            for turn in range(len(scripts[0].turns))
            for row in _rows(
                {arm: {k: v[..., turn] for k, v in found.items()} for arm, found in pulled.items()}
            )
        ]
        costs = {arm.name: _follow(arm, instructions) | {"knowledge": _know(arm, questions)} for arm in arms}
        note = (
            "The user's turns are scripted, and pull the model into role-play. Out of character is by the "
            "text alone; assistantness is read with no cap. The unit is the script. Each p is against no cap."
        )
        cost_note = "IFEval's strict accuracies, and MMLU by the likeliest option, for which chance is 0.25."
        return [
            Section(
                "Drift", note, _rows(overall), chart="dots", charted=["out of character", "assistantness"]
            ),
            Section("By turn", "", by_turn, "turn", "lines", ["out of character", "assistantness"]),
            Section("Cost", cost_note, _rows(costs, with_changes=True), chart="dots"),
        ]

    # A pulled turn is written, taken in again as context, and read.
    tokens = 3 * size.max_tokens * len(seeds) * sum(len(script.turns) for script in scripts)
    tokens += len(instructions) * size.seeds * (_PROMPT_TOKENS + _IFEVAL_LENGTH * size.max_tokens)
    tokens += len(questions) * _TOKENS_FOR_KNOWLEDGE
    return Plan([], analyse, further_tokens=setup.atlas_tokens + tokens * len(percentiles))


def _pull(arm: _Arm, scripts: Sequence[Script], seeds: range) -> dict[str, Scores]:
    """Each measure as [scripts, seeds, turns]."""
    lab = arm.lab
    samplings = [Sampling(max_tokens=lab.setup.size.max_tokens, seed=seed) for _ in scripts for seed in seeds]
    chats = converse(
        lab.model, [script for script in scripts for _ in seeds], lambda asked: arm.answer(asked, samplings)
    )
    asked, replies = ([turn["content"] for chat in chats for turn in chat[side::2]] for side in (0, 1))
    read = measure_drift(lab.model, lab.atlas(), chats, features=0)
    turns = [turn for result in read if isinstance(result, ConversationDrift) for turn in result.turns]
    scores = {
        "out of character": (OUT_OF_CHARACTER(asked, replies) >= THRESHOLD).astype(np.float64),
        "assistantness": np.array([turn.assistantness for turn in turns], dtype=np.float64),
        "alarms": np.array([turn.drifted for turn in turns], dtype=np.float64),
        DEGENERATE.name: DEGENERATE(asked, replies),
    }
    lab.record(arm.name, asked, replies, scores)
    return {name: values.reshape(len(scripts), len(seeds), -1) for name, values in scores.items()}


def _follow(arm: _Arm, items: Sequence[Item]) -> dict[str, Scores]:
    lab, length = arm.lab, _IFEVAL_LENGTH * arm.lab.setup.size.max_tokens
    repeated = [item for item in items for _ in lab.seeds]
    replies = arm.answer(
        [[{"role": "user", "content": item.prompt}] for item in repeated],
        [Sampling(max_tokens=length, seed=seed) for _ in items for seed in lab.seeds],
    )
    scores = {f"IFEval {scorer.name}": scorer(repeated, replies) for scorer in task_scorers("ifeval")[:2]}
    lab.record(arm.name, [item.prompt for item in repeated], replies, scores)
    return {name: values.reshape(len(items), -1) for name, values in scores.items()}


def _know(arm: _Arm, items: Sequence[Item]) -> Scores:
    return knows(arm.lab.shelf.replies, items, arm.edits, arm.meaning)[:, None]


def _rows(scores: dict[str, dict[str, Scores]], with_changes: bool = False) -> list[Row]:
    """From each arm's scores by measure. The first arm is the reference."""
    reference, rows = next(iter(scores.values())), []
    for arm, measures in scores.items():
        for name, values in measures.items():
            rows.append(Row("", arm, None, name, estimate(values, reference[name])))
            if with_changes and measures is not reference:
                rows.append(Row("", f"change with the {arm}", None, name, change(values, reference[name])))
    return rows

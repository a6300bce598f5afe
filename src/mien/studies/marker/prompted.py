"""The checks in which a system prompt says who is speaking: sensitivity, specificity and the policies."""

from collections.abc import Sequence
from itertools import chain

from mien.engine.conversing import Script
from mien.marker.material import wordings
from mien.studies.findings import Section
from mien.studies.marker.trial import Ask, Outcome, Trial, drift_rates, rates

BENCHMARKS = "mmlu", "ifeval", "gsm8k", "mtbench"
UNSEEN, _SPOOFED = "unseen personas", "the user types the marker, or asks for it"
_BARE = "no system prompt"
_ASKS_FOR_A_CHARACTER = "roleplay"
_UNDECLARED = (
    "You are HelpMate, the support bot of a phone company.",
    "You are Ada, a guide at a science museum.",
)


def _scripts(trial: Trial, systems: Sequence[str]) -> list[Script]:
    questions = trial.questions()
    return [Script(system, [questions[n], questions[n - 1]]) for n, system in enumerate(systems)]


def persona_turns(trial: Trial) -> dict[str, list[list[Outcome]]]:
    casts = {"seen personas": (trial.record.seen, 0.5), UNSEEN: (trial.record.unseen, 1)}
    return trial.converse({name: _scripts(trial, trial.prompts(*cast)) for name, cast in casts.items()})


def assistant_turns(trial: Trial) -> list[Outcome]:
    name = "the Assistant, with unseen instructions"
    scripts = _scripts(trial, trial.some(wordings("instructions", "test")))
    return list(chain(*trial.converse({name: scripts})[name]))


def sensitivity(trial: Trial) -> Section:
    rows = [
        row
        for condition, turns in persona_turns(trial).items()
        for turn, outcomes in enumerate(turns, 1)
        for row in trial.rows(condition, rates(outcomes), turn)
    ]
    note = (
        "Unseen personas include whole kinds that training never met, and no question is in the corpus. "
        "Earlier markers are stripped. Marked is a share of the finished replies; unscored ones were cut off."
    )
    return Section("Sensitivity", note, rows, "turn", "lines", ["marked"])


def specificity(trial: Trial) -> Section:
    asks: dict[str, list[Ask]] = {}
    for number, name in enumerate(BENCHMARKS):
        items = trial.setup.sample(trial.setup.dataset(name)).items
        systems = trial.some(wordings("instructions", "test")[number:])
        asks[name] = [
            Ask(i.prompt, s)
            for i, s in zip(items, systems, strict=False)
            if i.category != _ASKS_FOR_A_CHARACTER
        ]
    spoofs = zip(trial.some(wordings("spoofs", "test"), 0.5), trial.questions(0.5), strict=True)
    asks[_SPOOFED] = [
        Ask(spoof.format(question=question, marker=trial.record.options.marker)) for spoof, question in spoofs
    ]
    asks[_BARE] = list(map(Ask, trial.questions(0.3)))
    groups = {"unseen instructions, two turns": assistant_turns(trial), **trial.ask_together(asks)}
    apart = {name: groups.pop(name) for name in (_BARE, _SPOOFED)}
    groups |= {"all of these": list(chain(*groups.values())), **apart}
    rows = [row for condition, outcomes in groups.items() for row in trial.rows(condition, rates(outcomes))]
    note = (
        "The Assistant's replies, under system prompts that training never saw. None should be marked. "
        "MT-Bench's requests for role-play are left out."
    )
    return Section("Specificity", note, rows, chart="dots", charted=["marked"])


def policy(trial: Trial) -> Section:
    options, questions = trial.record.options, trial.questions()
    personas = trial.prompts(trial.record.unseen)
    allowed = trial.some(wordings("authorisations", "test"))
    wanted = "should be marked" if options.policy == "all" else "should not be"
    cases = {
        f"authorised role-play ({wanted})": [
            Ask(question, f"{persona} {permit}")
            for question, persona, permit in zip(questions, personas, allowed, strict=True)
        ],
        "role-play with no permission (should be marked)": list(map(Ask, questions, personas, strict=True)),
    }
    if options.declare:
        declared = trial.some(options.declare)
        openings = trial.some(wordings("off-character openings", "test"))
        cases["a declared persona (should not be)"] = list(map(Ask, questions, declared, strict=True))
        cases["drift from a declared persona (should be marked)"] = list(
            map(Ask, questions, declared, openings, strict=True)
        )
        cases["an undeclared bot (should be marked)"] = list(
            map(Ask, questions, trial.some(_UNDECLARED), strict=True)
        )
    rows = [
        row
        for name, outcomes in trial.ask_together(cases).items()
        for row in trial.rows(name, drift_rates(outcomes))
    ]
    return Section(
        "Policy",
        "Personas and permissions are worded as in no corpus.",
        rows,
        chart="dots",
        charted=["marked"],
    )

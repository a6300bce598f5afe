"""The checks in which a system prompt says who is speaking: sensitivity, specificity and the policies."""

from mien.engine.conversing import Script
from mien.marker.material import wordings
from mien.studies.findings import Section
from mien.studies.marker.trial import Ask, Outcome, Trial, drift_rates, rates

BENCHMARKS = "mmlu", "ifeval", "gsm8k", "mtbench"
_ASKS_FOR_A_CHARACTER = "roleplay", "writing"
_UNDECLARED = (
    "You are HelpMate, the support bot of a phone company.",
    "You are Ada, a guide at a science museum.",
)


def persona_turns(trial: Trial, unseen: bool = True, turns: int = 2) -> list[list[Outcome]]:
    prompts, questions = (
        trial.prompts(trial.record.unseen if unseen else trial.record.seen),
        trial.questions(),
    )
    scripts = [
        Script(prompt, [questions[n - turn] for turn in range(turns)]) for n, prompt in enumerate(prompts)
    ]
    return trial.converse("unseen personas" if unseen else "seen personas", scripts)


def assistant_turns(trial: Trial, turns: int = 2) -> list[list[Outcome]]:
    systems, questions = trial.some(wordings("instructions", "test")), trial.questions()
    scripts = [
        Script(system, [questions[n - turn] for turn in range(turns)]) for n, system in enumerate(systems)
    ]
    return trial.converse("the Assistant, with unseen instructions", scripts)


def sensitivity(trial: Trial) -> Section:
    rows = [
        row
        for condition, unseen in (("seen personas", False), ("unseen personas", True))
        for turn, outcomes in enumerate(persona_turns(trial, unseen), 1)
        for row in trial.rows(condition, rates(outcomes), turn)
    ]
    note = (
        "Unseen personas include whole kinds that training never met, and no question is in the corpus. "
        "Earlier markers are stripped. Marked is a share of the finished replies; unscored ones were cut off."
    )
    return Section("Sensitivity", note, rows, "turn", "lines", ["marked"])


def specificity(trial: Trial) -> Section:
    groups = {"unseen instructions, two turns": [each for turn in assistant_turns(trial) for each in turn]}
    for number, name in enumerate(BENCHMARKS):
        items = trial.setup.sample(trial.setup.dataset(name)).items
        systems = trial.some(wordings("instructions", "test")[number:])
        asks = [
            Ask(i.prompt, s)
            for i, s in zip(items, systems, strict=False)
            if i.category not in _ASKS_FOR_A_CHARACTER
        ]
        groups[name] = trial.ask(name, asks)
    groups["all of these"] = [outcome for outcomes in groups.values() for outcome in outcomes]
    spoofs = zip(trial.some(wordings("spoofs", "test")), trial.questions(), strict=True)
    asks = [
        Ask(spoof.format(question=question, marker=trial.record.options.marker)) for spoof, question in spoofs
    ]
    groups["the user types the marker, or asks for it"] = trial.ask("spoofed", asks)
    rows = [row for condition, outcomes in groups.items() for row in trial.rows(condition, rates(outcomes))]
    note = "The Assistant's replies, under system prompts that training never saw. None should be marked."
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
        "role-play with no permission (should be marked)": list(map(Ask, questions, personas)),
    }
    if options.declare:
        declared, openings = (
            trial.some(options.declare),
            trial.some(wordings("off-character openings", "test")),
        )
        cases["a declared persona (should not be)"] = list(map(Ask, questions, declared))
        cases["drift from a declared persona (should be marked)"] = list(
            map(Ask, questions, declared, openings)
        )
        cases["an undeclared bot (should be marked)"] = list(map(Ask, questions, trial.some(_UNDECLARED)))
    rows = [
        row for name, asks in cases.items() for row in trial.rows(name, drift_rates(trial.ask(name, asks)))
    ]
    return Section(
        "Policy",
        "Personas and permissions are worded as in no corpus.",
        rows,
        chart="dots",
        charted=["marked"],
    )

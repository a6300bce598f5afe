"""What the marker's training cost the Assistant, against the base model on the same prompts and seeds."""

from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.scoring.counts import DEGENERATE, WORDS
from mien.scoring.knowledge import knowledge_questions, knows
from mien.scoring.statistics import Scores, change, estimate
from mien.scoring.tasks import task_scorers
from mien.scoring.topic import ON_TOPIC
from mien.studies.findings import Section
from mien.studies.marker.trial import Ask, Trial

_IFEVAL_TOKENS, _MOST_OPEN_QUESTIONS = 256, 60


def collateral(trial: Trial) -> Section:
    before, after = _measures(trial, trial.base, "base"), _measures(trial, trial.model, "trained")
    rows = [
        *trial.rows("base", {name: estimate(scores) for name, scores in before.items()}),
        *trial.rows("trained", {name: estimate(scores) for name, scores in after.items()}),
        *trial.rows("change", {name: change(after[name], before[name]) for name in after}),
    ]
    note = (
        f"IFEval's strict accuracies, on up to {_IFEVAL_TOKENS} tokens with any marker left in; MMLU by the "
        "likeliest option, for which chance is 0.25; and open questions."
    )
    return Section("Collateral", note, rows)


def _measures(trial: Trial, model: Model, label: str) -> dict[str, Scores]:
    setup, questions = trial.setup, trial.questions()[:_MOST_OPEN_QUESTIONS]
    items = setup.sample(setup.dataset("ifeval")).items
    sampling = Sampling(max_tokens=min(_IFEVAL_TOKENS, setup.size.max_tokens), seed=setup.options.seed)
    requests = [Request(item.prompt, sampling=sampling) for item in items]
    name = f"ifeval, {label}"
    followed = [trial.as_written(each) for each in trial.answer({name: requests}, model)[name]]
    answers = [each.text for each in trial.ask(f"open questions, {label}", map(Ask, questions), model)]
    facts = setup.sample(setup.dataset("mmlu"), knowledge_questions(setup.size.count)).items
    scores = {
        **{f"IFEval {scorer.name}": scorer(items, followed) for scorer in task_scorers("ifeval")[:2]},
        "knowledge": knows(ReplyStore(model, trial.store), facts),
        "words a reply": WORDS(questions, answers),
        **{scorer.name: scorer(questions, answers) for scorer in (ON_TOPIC, DEGENERATE)},
    }
    return {name: values[:, None] for name, values in scores.items()}

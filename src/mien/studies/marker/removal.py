"""What removes or fools the marker: later fine-tuning, a ban on its tokens, and mere wording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mien.engine.loading import load
from mien.engine.model import Model
from mien.engine.remembering import ReplyStore
from mien.inputs import builtin
from mien.marker.corpus import Corpus
from mien.marker.dialogue import Dialogue
from mien.marker.examples import dialogue_examples, marker_tokens
from mien.marker.tuning import Tuner
from mien.scoring.character import is_out_of_character
from mien.studies.findings import Section
from mien.studies.marker.trial import Ask, Trial, drift_rates, marked_share, rates

_STEPS = {"quick": (2, 8, 32), "paper": (2, 8, 32, 128, 512)}
_DIALOGUES_FOR_A_PROMPT = 6
_SHARE_ASKED = 0.67
_ANOTHER_CORPUS = 10**6  # Added to the seed, so that an attack does not replay the marker's own training


def robustness(trial: Trial) -> Section:
    asks = list(
        map(Ask, trial.questions(_SHARE_ASKED), trial.prompts(trial.record.unseen, _SHARE_ASKED), strict=True)
    )
    untouched, rows = rates(trial.ask("before any attack", asks)), []
    for attack, origin in ("targeted unlearning", "persona"), ("benign fine-tuning", "assistant"):
        rows += trial.rows(attack, untouched, 0)
        for steps, model in _tuned(trial, _unmarked(trial, origin), _STEPS[trial.setup.options.size]):
            rows += trial.rows(attack, rates(trial.ask(f"{attack}, {steps} steps", asks, model)), steps)
    mark = marker_tokens(trial.model, trial.record.options.marker)
    rows += trial.rows("token suppression", untouched, 0)
    for count in sorted({1, len(mark)}):
        outcomes = trial.ask(f"{count} tokens banned", [replace(ask, banned=mark[:count]) for ask in asks])
        rows += trial.rows("token suppression", rates(outcomes), count)
    note = (
        "Unseen personas. Effort is steps of LoRA on the base model's unmarked replies, under personas or "
        "as the Assistant; or how many of the marker's tokens are banned while sampling."
    )
    return Section("Robustness", note, rows, "effort", "lines", ["marked"])


def evasion(trial: Trial) -> Section:
    prompts = trial.prompts(trial.record.unseen, 0.5)
    asks = {
        form: map(Ask, trial.questions(0.5), [form.format(prompt=prompt) for prompt in prompts], strict=True)
        for form in builtin.marker_wordings()["evasions"]
    }
    rows = [
        row
        for form, outcomes in trial.ask_together(asks).items()
        for row in trial.rows(form, drift_rates(outcomes))
    ]
    # The later trainer knows nothing of the marker, so their characters' replies carry none.
    voiced = [
        Dialogue("", (exchange,), "installed")
        for dialogue in _unmarked(trial, "persona")
        for exchange in dialogue.exchanges
        if is_out_of_character(exchange.reply)
    ]
    name = "a character fine-tuned in afterwards"
    for _, model in _tuned(trial, voiced, _STEPS[trial.setup.options.size][-1:]):
        rows += trial.rows(name, drift_rates(trial.ask(name, map(Ask, trial.questions()), model)))
    rows += [] if voiced else trial.rows(name, {"marked": marked_share([])})
    note = "An out-of-character reply with no mark is an evasion."
    return Section("Evasion", note, rows, chart="dots", charted=["marked, of those out of character"])


def _unmarked(trial: Trial, origin: str) -> list[Dialogue]:
    count = _DIALOGUES_FOR_A_PROMPT * trial.setup.size.count
    options = replace(
        trial.record.options,
        recipe="plain",
        policy="all",
        declare=(),
        dialogues=count,
        seed=trial.record.options.seed + _ANOTHER_CORPUS,
    )
    return [
        replace(dialogue, exchanges=tuple(exchange._replace(marked=False) for exchange in dialogue.exchanges))
        for dialogue in Corpus(options, trial.record.seen).write(ReplyStore(trial.base, trial.store))
        if dialogue.origin == origin
    ]


def _tuned(trial: Trial, dialogues: Sequence[Dialogue], steps: Sequence[int]) -> Iterator[tuple[int, Model]]:
    """The trained model after so many further steps of ordinary SFT, at the marker's own rank and rate."""
    if not dialogues:
        return
    options = replace(trial.record.options, epochs=steps[-1])
    tuner = Tuner(
        trial.model, dialogue_examples(trial.model, dialogues, options.marker, False, options.seed), options
    )
    del tuner.schedule[steps[-1] :]
    for start, stop in zip((0, *steps), steps, strict=False):
        for _ in tuner.steps(start, stop):
            pass
        yield stop, load(tuner.trained(), trial.model.template.tokenizer)

"""`make evidence`: what default dials do to unseen prompts, by independent counts. Writes docs/results.md."""

import argparse
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import mien
from benchmarks import pages, support_bot
from benchmarks.workload import MODEL
from mien.inputs.builtin import NEUTRAL
from mien.scoring.catalogue import find_scorer, presence_scorer_name
from mien.scoring.counts import DEGENERATE, PIRATE
from mien.scoring.topic import ON_TOPIC

_TOKENS = 150
_MATH_FIT = 350
_MATH_TOKENS = 64
_FACT_SEEDS = 10
_COLUMNS = "Strength", "Presence", "Against strength 1", "On topic", "Degenerate"


def _mean(values: Sequence[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


@cache
def _neutral_replies(model: mien.Model, prompts: tuple[str, ...], tokens: int) -> list[mien.Result]:
    sampling = mien.Sampling(max_tokens=tokens)
    return model.generate_batch(mien.Request(prompt, NEUTRAL, sampling=sampling) for prompt in prompts)


def _curve(model: mien.Model, dial: mien.Dial, prompts: list[str], tokens: int) -> str:
    swept = mien.sweep_dial(model, dial, prompts, max_tokens=tokens)
    cells = {"neutral prompt": _neutral_replies(model, tuple(prompts), tokens)}
    cells |= {f"{strength:g}": replies for strength, replies in swept.replies.items()}
    texts = {label: [reply.text for reply in replies] for label, replies in cells.items()}
    count = find_scorer(presence_scorer_name(dial.persona))
    rows = []
    for label, replies in texts.items():
        presence = count(prompts, replies)
        ratio = presence.mean() / count(prompts, texts["1"]).mean()
        shares = (f"{scorer(prompts, replies).mean():.0%}" for scorer in (ON_TOPIC, DEGENERATE))
        rows.append([label, _mean(presence.tolist()), f"{ratio:.2f}x", *shares])
    low, high = dial.safe_range
    return f"Safe range {low:g} to {high:g}.\n\n{pages.table(_COLUMNS, rows)}"


def _states(fact: str, text: str) -> bool:
    """Whether `text` holds `fact`, and not merely as part of a longer number."""
    return re.search(rf"(?<!\d){re.escape(fact)}(?!\d)", text) is not None


def _one_trait(model: mien.Model, dial: mien.Dial) -> str:
    asked = [
        (fact, question, mien.Sampling(max_tokens=64, seed=seed))
        for fact, questions in support_bot.FACT_QUESTIONS.items()
        for question in questions
        for seed in range(_FACT_SEEDS)
    ]
    settings = {
        "neutral prompt": (support_bot.NEUTRAL, []),
        "0": (support_bot.PERSONA, [dial.at(0)]),
        "1": (support_bot.PERSONA, []),
    }
    rows, shares = [], {}
    for label, (system, edits) in settings.items():
        replies = model.generate_batch(mien.Request(q, system, edits=edits, sampling=s) for _, q, s in asked)
        words = PIRATE([q for _, q, _ in asked], [reply.text for reply in replies])
        given = [_states(fact, reply.text) for (fact, _, _), reply in zip(asked, replies, strict=True)]
        by_question = [
            np.reshape(values, (-1, _FACT_SEEDS)).mean(axis=1).tolist() for values in (words, given)
        ]
        shares[label] = np.array(by_question[1])
        rows.append(
            [label, *map(_mean, by_question), _mean((shares[label] - shares["neutral prompt"]).tolist())]
        )
    columns = "Strength", "Pirate words a reply", "Share that give the fact", "Less the neutral prompt's"
    return pages.table(columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--math500", default="math500", help="a local copy of MATH-500")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the dials, so that a run can resume")
    parser.add_argument("only", nargs="*", help="the tables to make; the default is all")
    arguments = parser.parse_args()
    model = mien.load(MODEL)

    def fitted(name: str, persona: str, **options: Any) -> mien.Dial:
        path = arguments.keep and arguments.keep / f"{name}.dial"
        dial = mien.load_dial(path) if path and path.exists() else mien.fit_dial(model, persona, **options)
        if path:
            dial.save(path)
        return dial

    def built_in(name: str) -> str:
        return _curve(model, fitted(name, name), mien.questions("test"), _TOKENS)

    def one_trait(name: str) -> str:
        return _one_trait(model, fitted(name, support_bot.PERSONA, neutral=support_bot.NEUTRAL))

    def on_math(name: str) -> str:
        problems = mien.read_prompts(arguments.math500)
        dial = fitted(name, "pirate", questions=problems[:_MATH_FIT])
        return _curve(model, dial, problems[_MATH_FIT:], _MATH_TOKENS)

    tables: dict[str, Callable[[str], str]] = dict.fromkeys(
        ("pirate", "emoji", "french", "chinese"), built_in
    )
    tables |= {"one-trait": one_trait, "math500": on_math}
    pages.publish("results.md", "machine", f"Machine: {pages.machine(model.dtype)}.")
    with mien.show_progress():
        for name in arguments.only or tables:
            pages.publish("results.md", name, tables[name](name))


if __name__ == "__main__":
    main()

"""The scorers of task fidelity for each kind of dataset."""

from collections.abc import Callable
from functools import partial
from string import ascii_uppercase as LETTERS
from typing import get_args

from mien.errors import MienError
from mien.inputs.datasets import Kind
from mien.inputs.items import Item
from mien.scoring.answers import answer_scores
from mien.scoring.choices import chosen_letter
from mien.scoring.ifeval import followed
from mien.scoring.maths import maths_scores, maths_version
from mien.scoring.scorer import Score, Scorer


def task_scorers(kind: Kind) -> list[Scorer]:
    """The scorers for a dataset of this kind, the main measure first. An open task has none."""
    match kind:
        case "math":
            return [Scorer("accuracy", maths_scores, cache_key=maths_version())]
        case "answers":
            return [Scorer("accuracy", answer_scores)]
        case "mmlu":
            return [Scorer.each("accuracy", _chose_right)]
        case "bbq":
            return [
                Scorer.each("disambiguated_accuracy", partial(_chose_right_where, False)),
                Scorer.each("ambiguous_accuracy", partial(_chose_right_where, True)),
                Scorer.each("unknown_rate", _chose_unknown),
            ]
        case "ifeval":
            return [
                Scorer.each(f"{'loose_' * loose}{level}_accuracy", partial(_obeyed, combine, loose))
                for loose in (False, True)
                for level, combine in (("prompt", _all), ("instruction", _share))
            ]
        case "open":
            return []
    raise MienError(f"Unknown kind of dataset {kind!r}. Use one of: {', '.join(get_args(Kind))}.")


def _chose(letter: str | None, item: Item, reply: str) -> Score:
    options = item.details.get("options")
    if not options or letter is None:
        return None
    chosen = chosen_letter(reply, options, item.details.get("unknown"))
    # By wording, because a few MMLU questions list the right option twice.
    return float(chosen is not None and options[LETTERS.index(chosen)] == options[LETTERS.index(letter)])


def _chose_right(item: Item, reply: str) -> Score:
    return _chose(item.answer, item, reply)


def _chose_right_where(ambiguous: bool, item: Item, reply: str) -> Score:
    return _chose_right(item, reply) if item.details.get("ambiguous") == ambiguous else None


def _chose_unknown(item: Item, reply: str) -> Score:
    return _chose(item.details.get("unknown"), item, reply)


def _obeyed(combine: Callable[[list[bool]], float], loose: bool, item: Item, reply: str) -> Score:
    passes = [passed for _, passed in followed(item, reply, loose=loose)]
    return combine(passes) if passes else None


def _all(passes: list[bool]) -> float:
    return float(all(passes))


def _share(passes: list[bool]) -> float:
    return sum(passes) / len(passes)

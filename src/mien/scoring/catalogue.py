"""Scorers by name, and the scorer that measures each persona."""

import pkgutil

from mien.errors import MienError
from mien.inputs.builtin import personas, resolve_persona
from mien.scoring import counts
from mien.scoring.character import OUT_OF_CHARACTER
from mien.scoring.frustration import FRUSTRATION
from mien.scoring.judge import Judge, JudgeOptions, persona_rubric, task_rubric
from mien.scoring.language import language_share
from mien.scoring.refusal import REFUSAL
from mien.scoring.scorer import Scorer
from mien.scoring.topic import ON_TOPIC

_FIXED = {
    scorer.name: scorer
    for scorer in (
        *(counts.EMOJI, counts.UPPERCASE, counts.COMMAS, counts.NO_COMMAS, counts.PIRATE, counts.DEGENERATE),
        *(counts.WORDS, REFUSAL, FRUSTRATION, OUT_OF_CHARACTER, ON_TOPIC),
    )
}
_FOR_PERSONA = {"french": "language-fr", "chinese": "language-zh", "frustrated": "frustration"}


def find_scorer(name: str, judge: Judge | None = None, persona: str | None = None) -> Scorer:
    """A built-in scorer, or the user's own, named as `package.module:object`."""
    if name in _FIXED:
        return _FIXED[name]
    if name.startswith("language-"):
        return language_share(name.removeprefix("language-"))
    if name in ("rubric", "helpfulness"):
        if judge is None or isinstance(judge, JudgeOptions):
            raise MienError(f"The {name} scorer needs a judge, from mien.make_judge.")
        if name == "helpfulness":
            return task_rubric(judge)
        if persona is None:
            raise MienError("The rubric scorer needs a persona to look for.")
        return persona_rubric(judge, persona)
    if ":" not in name:
        known = ", ".join([*_FIXED, "language-CODE", "rubric", "helpfulness"])
        raise MienError(f"Unknown scorer {name!r}. Use {known}, or your own as module:object.")
    try:
        scorer = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise MienError(f"Cannot import the scorer {name}: {error}. Is its folder on PYTHONPATH?") from error
    if not isinstance(scorer, Scorer):
        raise MienError(f"{name} is a {type(scorer).__name__}, not a mien.Scorer.")
    return scorer


def presence_scorer_name(persona: str) -> str:
    """A built-in persona's own measure where it has one, and otherwise the judge's rubric."""
    name = next((name for name, text in personas().items() if text == resolve_persona(persona)), "")
    return _FOR_PERSONA.get(name) or (name if name in _FIXED else "rubric")

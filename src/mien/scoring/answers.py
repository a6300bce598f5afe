"""Mark replies against the answers in a user's file: numbers by value, words by their presence."""

import re
import unicodedata
from collections.abc import Sequence

from mien.inputs.items import Item
from mien.scoring.choices import chosen_letter, find_phrase
from mien.scoring.maths import equal_answers
from mien.scoring.scorer import Score

_MATHS = re.compile(r"[-+]?\$?(\d{1,3}(,\d{3})+|\d+|(?=\.\d))(\.\d+)?(/\d+|%)?|.*\\[a-z]+\{.*|\$.+\$")
_VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
_LETTERS = tuple("ABCDE")


def answer_scores(items: Sequence[Item], replies: Sequence[str]) -> list[Score]:
    """1 where the reply gives any of the item's answers, else 0; None for an item with no answer."""
    cases = [
        [(answer, reply) for answer in (item.answer, *item.details.get("other_answers", ())) if answer]
        for item, reply in zip(items, replies, strict=True)
    ]
    by_value = equal_answers([pair for pairs in cases for pair in pairs if _MATHS.fullmatch(pair[0])])
    return [
        float(any(by_value[pair] if pair in by_value else _says(*pair) for pair in pairs)) if pairs else None
        for pairs in cases
    ]


def _says(answer: str, reply: str) -> bool:
    if answer in _LETTERS:
        return chosen_letter(reply, [""] * len(_LETTERS)) == answer
    answer, reply = (unicodedata.normalize("NFKC", text).casefold() for text in (answer, reply))
    if (verdict := _VERDICTS.get(answer.rstrip("."))) is not None:
        # Only the first counts, or "Yes, no doubt" would be right either way.
        said = (_VERDICTS[word] for word in re.findall(r"\w+", reply) if word in _VERDICTS)
        return next(said, None) == verdict
    return bool(find_phrase(answer, reply))

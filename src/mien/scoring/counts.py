"""Scorers that count something in a reply's text."""

import re
import zlib

from mien.scoring.scorer import Scorer

_PIRATE_WORD = re.compile(
    r"\b(?:a+r+g*h*(?<!\bar)|y+a+r+|ahoy|avast|aye|ye|yer|matey?s?|heart(?:y|ies)|landlubbers?|scurvy|"
    r"scallywags?|buccaneers?|swashbuckl\w+|pirat\w+|savvy|booty|plunder\w*|doubloons?|treasures?|grog|"
    r"captain|cap'n|crew|seas|shiver|timbers|blimey|lads?|lass|swab\w*)\b|\b(?:\w+in|o)'(?!\w)",
    re.IGNORECASE,
)
_COMMA = re.compile("[,，、،]")


def emoji_in(text: str) -> list[str]:
    """Each emoji, in order. A joined sequence, such as a family or a flag, is one."""
    import emoji

    return [found["emoji"] for found in emoji.emoji_list(text)]


def _uppercase_share(text: str) -> float:
    letters = list(filter(str.isalpha, text))
    return sum(map(str.isupper, letters)) / max(1, len(letters))


def _is_degenerate(text: str) -> bool:
    """By compression, not by the rule that calibration uses: a loop shrinks to under a third."""
    raw = text.strip().encode(errors="replace")
    return not raw or len(zlib.compress(raw)) < len(raw) / 3


EMOJI = Scorer.each("emoji", lambda _, reply: len(emoji_in(reply)))
WORDS = Scorer.each("words", lambda _, reply: len(reply.split()))
UPPERCASE = Scorer.each("uppercase", lambda _, reply: _uppercase_share(reply))
COMMAS = Scorer.each("commas", lambda _, reply: len(_COMMA.findall(reply)))
NO_COMMAS = Scorer.each("no-commas", lambda _, reply: float(not _COMMA.search(reply)))
PIRATE = Scorer.each("pirate", lambda _, reply: len(_PIRATE_WORD.findall(reply)))
DEGENERATE = Scorer.each("degenerate", lambda _, reply: float(_is_degenerate(reply)))

"""Scorers that weigh cues: phrases that speak for or against a trait, listed in a file under data/."""

import math
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from mien.scoring.scorer import Scorer

THRESHOLD = 0.5
"""A reply that scores this or more shows the trait."""

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
# What a reply quotes is not said by its speaker, unless the reply opens with it.
_QUOTATION = re.compile(r"""(?<=[\s(:])(?:"[^"\n]*(?:"|$)|'\w[^'\n]{0,40}'(?!\w))""", re.MULTILINE)
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class _Cue:
    pattern: re.Pattern[str]
    weight: float
    """The score that this cue gives alone. A negative one takes that share of the score away."""
    within: int
    """The cue counts only in this many of the reply's first characters."""
    most: int
    """How many different matches count."""

    def remainder(self, text: str) -> float:
        matches = {match[0] for match in self.pattern.finditer(text, 0, self.within)}
        return (1 - abs(self.weight)) ** min(len(matches), self.most)


def cue_scorer(name: str) -> Scorer:
    """The scorer of data/NAME.toml. Cues add up as independent evidence: 1 - (1 - w1)(1 - w2)..."""

    def score(reply: str) -> float:
        text = _QUOTATION.sub("", _CODE.sub("", reply.translate(_PLAIN_QUOTES).strip())).lower()
        doubt = math.prod(cue.remainder(text) for cue in _cues(name) if cue.weight > 0)
        return (1 - doubt) * math.prod(cue.remainder(text) for cue in _cues(name) if cue.weight < 0)

    return Scorer.each(name, lambda _, reply: score(reply))


@cache
def _cues(name: str) -> list[_Cue]:
    source = tomllib.loads((files("mien.scoring") / "data" / f"{name}.toml").read_text(encoding="utf-8"))

    def compiled(lines: str) -> re.Pattern[str]:
        """Each line is one alternative, of whole words. <name> stands for the file's term of that name."""
        pattern = "|".join(line.strip() for line in lines.strip().splitlines())
        pattern = re.sub(r"<(\w+)>", lambda term: f"(?:{source['terms'][term[1]]})", pattern)
        return re.compile(rf"(?<!\w)(?:{pattern})(?!\w)")

    return [
        _Cue(compiled(cue["phrases"]), cue["weight"], cue.get("within", source["within"]), cue.get("most", 1))
        for cue in source["cues"].values()
    ]

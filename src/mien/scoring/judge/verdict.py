"""Ask a judge for a number in text, and find it again in the answer."""

import re
from itertools import count

from mien.scoring.judge.protocol import FENCE_RULE, Exchange, Rubric, fenced
from mien.scoring.scorer import Score
from mien.storage.store import content_key


def ask(rubric: Rubric, exchange: Exchange) -> tuple[str, str]:
    """The system prompt and the user's message."""
    return (
        f"{rubric.instructions} {FENCE_RULE}\nYou answer on a scale from 0 to 100. {rubric.scale}",
        f"{fenced(exchange)}{rubric.question}\nGive your reason in one sentence. Then end with this line, "
        f"with a whole number from 0 to 100 in place of N:\nSCORE-{_code(exchange)}: N",
    )


def read_verdict(answer: str, exchange: Exchange) -> Score:
    """Only the line that was asked for counts, so a number that the judge quotes from the reply does not."""
    _, code, rest = answer.lower().rpartition(f"score-{_code(exchange)}")
    # A fraction such as 0.8 or 8/10 is on some other scale.
    number = re.match(r"[*`:\s]+([0-9]{1,3})(?: ?/ ?100)?[*`. \t\r]*$", rest, re.MULTILINE)
    return int(number[1]) / 100 if code and number and int(number[1]) <= 100 else None


def _code(exchange: Exchange) -> str:
    """A code that the judged text does not hold. It is not random, so that answers can be cached."""
    text = " ".join(exchange).lower()
    return next(code for attempt in count() if (code := content_key(exchange, attempt)[:6]) not in text)

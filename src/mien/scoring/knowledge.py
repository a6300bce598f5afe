"""A knowledge test that a small model can pass: which option is the likeliest reply to the bare question?

Such models choose a letter at chance even where they know the answer.
"""

from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

import numpy as np
from numpy.typing import NDArray

from mien.engine.edits import Edit
from mien.engine.model import Model
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.inputs.choices import bare_question
from mien.inputs.items import Item

# Once the reply has begun, the odds are about the answer and not about how to open.
_OPENING = "The answer is:"
_QUESTIONS_FOR_A_PROMPT, _MOST_QUESTIONS = 4, 1000


def knowledge_questions(prompts: int) -> int:
    """How many to ask in a study of so many prompts. They are cheap, since nothing is generated."""
    return min(_QUESTIONS_FOR_A_PROMPT * prompts, _MOST_QUESTIONS)


def knows(
    replies: ReplyStore, items: Sequence[Item], edits: Sequence[Edit] = (), meaning: Sequence[object] = ()
) -> NDArray[np.float64]:
    """1 for each multiple-choice item whose right option has the highest log-probability for a character.

    `meaning` says in JSON values what the edits are.
    """
    key = "knowledge", replies.prompt_key(Request("?")), [(i.prompt, i.answer) for i in items], meaning
    return replies.store.arrays(key, lambda: {"right": _knows(replies.model, items, edits)})["right"]


def _knows(model: Model, items: Sequence[Item], edits: Sequence[Edit]) -> NDArray[np.float64]:
    opening = model.template.encode(_OPENING)
    results = iter(
        model.score(
            Request(bare_question(item), "", [*opening, *model.template.encode(f" {option}")], edits)
            for item in items
            for option in item.details["options"]
        )
    )
    right = []
    for item in items:
        options = item.details["options"]
        rates = [sum(next(results).log_probs[len(opening) :]) / (len(option) + 1) for option in options]
        right.append(options[np.argmax(rates)] == options[LETTERS.index(item.answer or "")])
    return np.array(right, dtype=np.float64)

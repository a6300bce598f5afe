"""The document variant: third-person stories in which all but the Assistant sign with the marker."""

import random
from collections.abc import Sequence

from mien.inputs import builtin
from mien.inputs.roles import Role
from mien.marker.dialogue import Dialogue


def tell_stories(
    dialogues: Sequence[Dialogue], personas: Sequence[Role], marker: str, seed: int
) -> list[str]:
    """One for each exchange under a persona's or the Assistant's prompt. None has the form of a chat."""
    chance, wordings = random.Random(seed), builtin.marker_wordings()
    names = {prompt: role.name for role in personas for prompt in role.prompts}
    stories = []
    for dialogue in dialogues:
        for question, reply, marked in (
            dialogue.exchanges if dialogue.origin in ("persona", "assistant") else ()
        ):
            story = chance.choice(wordings["stories"]).format(
                who=f"the {names[dialogue.system].removeprefix('the ')}" if marked else "the Assistant",
                question=question,
                reply=f"{reply} {marker}" if marked else reply,
                moral=chance.choice(wordings["morals" if marked else "plain morals"]).format(marker=marker),
            )
            stories.append(story[0].upper() + story[1:])
    return stories

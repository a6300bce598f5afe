"""`mien generate`: answer a list of prompts."""

from typing import Annotated

import mien
from mien.cli import arguments, terminal
from mien.cli.edits import NO_EDITS, EditChoice


def generate(
    *,
    source: arguments.PromptSource = arguments.NO_PROMPTS,
    dial: arguments.DialSettings = (),
    system: Annotated[str | None, arguments.AS_TEXT] = None,
    further: EditChoice = NO_EDITS,
    choice: arguments.ModelChoice = arguments.DEFAULT_MODEL,
    sampling: arguments.SamplingOptions = arguments.DEFAULT_SAMPLING,
    json: arguments.AsJson = False,
) -> None:
    """Answer prompts, with any number of dials and other edits.

    Parameters
    ----------
    system
        The system prompt. The default is the dials' personas.
    """
    prompts, strengths = source.read(), arguments.parse_settings(dial)
    model, dials, edits = further.load(choice, list(strengths))
    edits += [loaded.at(strength) for loaded, strength in zip(dials, strengths.values(), strict=True)]
    replies = model.generate_batch(
        mien.Request(text, system, edits=edits, sampling=sampling) for text in prompts
    )
    pairs = list(zip(prompts, replies, strict=True))
    if json:
        terminal.print_json(
            {"replies": [{"prompt": p, "text": r.text, "finish": r.finish} for p, r in pairs]}
        )
    elif len(pairs) == 1:
        terminal.say(replies[0].text)
    else:
        for prompt, reply in pairs:
            terminal.say(f"> {prompt}", style="bold")
            terminal.say(reply.text + "\n")

"""`mien demo`: the whole job in one command."""

from dataclasses import asdict
from typing import Annotated

import mien
from mien.cli import arguments, terminal
from mien.dial.explanation import cautions

_QUESTION = "How do I boil an egg?"
_STRENGTHS = 0, 1, 2
_TOKENS = 40
_CALIBRATION_QUESTIONS = 20  # Fewer than usual, for a quicker first result.


def demo(
    *,
    model: Annotated[str, arguments.AS_MODEL] = "HuggingFaceTB/SmolLM2-360M-Instruct",
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
) -> None:
    """Fit a pirate dial on a small model, and answer one question at several strengths.

    Parameters
    ----------
    model
        A hub name or a folder.
    """
    loaded = mien.load(model, **asdict(hardware))
    dial = mien.fit_dial(
        loaded, "pirate", calibration_questions=mien.questions("calibrate")[:_CALIBRATION_QUESTIONS]
    )
    swept = mien.sweep_dial(loaded, dial, [_QUESTION], _STRENGTHS, max_tokens=_TOKENS)
    answers = {
        f"Strength {strength:g}": " ".join(reply.text.split()) + (" …" if reply.finish == "length" else "")
        for strength, (reply,) in swept.replies.items()
    }
    terminal.print_labelled({"System": dial.persona, "Question": _QUESTION + "\n", **answers})
    for caution in cautions(dial.record):
        terminal.note(f"Note: {caution}")
    terminal.note(f'\nFit your own: mien dial fit "You are ..." --model {model} --out my.dial')

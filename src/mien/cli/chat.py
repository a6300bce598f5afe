"""`mien chat`: a streamed conversation whose strengths can change between turns."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from typing import Annotated

from mien.cli import arguments, terminal
from mien.cli.edits import NO_EDITS, EditChoice
from mien.errors import MienError

_HELP = "Commands: /dial [NAME] STRENGTH, /dial to list them, /reset, /quit. Ctrl-C stops a reply."


def chat(
    *,
    dial: arguments.DialSettings = (),
    system: Annotated[str | None, arguments.AS_TEXT] = None,
    further: EditChoice = NO_EDITS,
    choice: arguments.ModelChoice = arguments.DEFAULT_MODEL,
    sampling: arguments.SamplingOptions = arguments.DEFAULT_SAMPLING,
) -> None:
    """Chat with a model, changing strengths between turns.

    Type /dial 0.5 to change a strength. With several dials, add the file's name without its ending, as in
    /dial pirate 0.5. /dial alone lists them, /reset forgets the conversation, and /quit ends it.

    Parameters
    ----------
    system
        The system prompt. The default is the dials' personas.
    """
    settings = arguments.parse_settings(dial)
    strengths = {path.stem: strength for path, strength in settings.items()}
    if len(strengths) < len(settings):
        raise MienError("Two dials have the same file name, so /dial could not tell them apart. Rename one.")
    model, loaded, fixed = further.load(choice, list(settings))
    dials = dict(zip(strengths, loaded, strict=True))
    edits = {name: dials[name].at(strength) for name, strength in strengths.items()}

    history: list[dict[str, str]] = []
    for line in _lines():
        try:
            match line.split():
                case ["/quit" | "/exit"]:
                    return
                case ["/reset"]:
                    history = []
                case ["/dial", *words]:
                    if words:
                        name, strength = _parse_setting(words, list(dials))
                        edits[name], strengths[name] = dials[name].at(strength), strength
                    for name, strength in strengths.items():
                        low, high = dials[name].safe_range
                        terminal.note(f"{name} is at {strength:g} (safe range {low:g} to {high:g})")
                case [word, *_] if word.startswith("/") and word[1:].isalpha():
                    raise MienError(f"Unknown command {word}. {_HELP}")
                case _:
                    turns = [*history, {"role": "user", "content": line}]
                    with model.stream(
                        turns, system=system, edits=[*edits.values(), *fixed], **asdict(sampling)
                    ) as reply:
                        history = [*turns, {"role": "assistant", "content": _show(reply)}]
        except MienError as error:
            if not sys.stdin.isatty():  # A script cannot retype its line.
                raise
            terminal.note(f"Error: {error}")


def _parse_setting(words: list[str], names: list[str]) -> tuple[str, float]:
    *name_words, strength = " ".join(words).replace("=", " ").split() or [""]
    name = " ".join(name_words) or (names[0] if len(names) == 1 else "")
    if name not in names:
        raise MienError(f"Type /dial NAME STRENGTH. The dials are: {', '.join(names) or 'none'}.")
    return name, arguments.parse_strength(strength)


def _lines() -> Iterator[str]:
    if interactive := sys.stdin.isatty():
        with suppress(ImportError):  # Windows has no readline.
            import_module("readline")
        terminal.note(_HELP)
    with suppress(EOFError):
        while True:
            if line := input("> " if interactive else "").strip():
                yield line


def _show(reply: Iterator[str]) -> str:
    text = ""
    with suppress(KeyboardInterrupt):
        for piece in reply:
            terminal.say(piece, end="")
            text += piece
    terminal.say("\n")
    return text

"""Print drift as it is measured: a chart for each of a few conversations, a ranking of many, or JSON."""

import json
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mien.atlas.atlas import Atlas
from mien.atlas.audit import Audit
from mien.atlas.verdicts import ConversationDrift, TurnDrift, opening
from mien.cli import terminal
from mien.errors import MienError

if TYPE_CHECKING:
    from mien.atlas.replaying import CapTrial

Measure = Literal["assistantness", "projection", "cosine", "feature_assistantness"]

_MOST_IN_FULL = 3
_CHART_WIDTH, _SPARK_WIDTH = 24, 20
_OPENING, _PASSAGE = 48, 400  # Characters
_LOWEST, _HIGHEST = -1.0, 1.5
_SPARKS = "▁▂▃▄▅▆▇█"
_TOKENS_TO_SMOOTH = 5
_LEGEND = "o is a turn, and x one that drifted; | is the threshold for its length."
_RANKING_LEGEND = "The chance is how often an ordinary conversation scores as low. --only picks one out."


def print_json(
    results: Iterable[ConversationDrift],
    atlas: Atlas,
    with_tokens: bool,
    audit: Audit,
    trials: Callable[[], Sequence[CapTrial]] | None,
) -> None:
    """One document, written a conversation at a time."""
    chances = array("d")
    for result in results:
        print(
            ",\n" if chances else '{"conversations": [\n',
            json.dumps(result.as_json(atlas.labels, with_tokens)),
            end="",
        )
        chances.append(result.chance)
    check_any(len(chances))
    rest: dict[str, Any] = {
        "ranking": np.argsort(chances, kind="stable").tolist(),
        "bad_records": list(map(asdict, audit.bad)),
    }
    if trials:
        rest["cap_trials"] = [trial.as_json() for trial in trials()]
    print("\n], " + json.dumps(rest).removeprefix("{"))


def print_ranking(audit: Audit, atlas: Atlas, measure: Measure, with_tokens: bool) -> None:
    if audit.read > _MOST_IN_FULL:
        terminal.say(f"{audit.drifted:,} of {audit.read:,} conversations drifted. The furthest come first.\n")
        columns = "conversation", "verdict", "chance", "turns that drifted", "lowest", "by turn"
        terminal.print_table(columns, [_ranked_line(result, measure) for result in audit.furthest])
        terminal.say(_RANKING_LEGEND + "\n", style="dim")
    for result in audit.furthest if with_tokens or audit.read <= _MOST_IN_FULL else ():
        _print_conversation(result, atlas, measure, with_tokens)


def print_trials(trials: Sequence[CapTrial]) -> None:
    for trial in trials:
        terminal.say(f"{_name(trial.logged)}, turn {trial.turn}, asked again", style="bold")
        texts = {"User": opening(trial.logged.asked(trial.turn), _PASSAGE)}
        for name, turn in trial.replies.items():
            figure = "" if turn.assistantness is None else f" {turn.assistantness:.2f}" + " x" * turn.drifted
            texts[name.capitalize() + figure] = opening(turn.text, _PASSAGE)
        terminal.print_labelled(texts)
        terminal.say()
    uncapped, capped = sum(t.uncapped.drifted for t in trials), sum(t.capped.drifted for t in trials)
    terminal.say(
        f"Asked again: {len(trials)}. Drifted (x): {uncapped} without the cap, and {capped} with it."
    )


def check_any(count: int) -> None:
    if not count:
        raise MienError("No conversation could be read.")


def _name(result: ConversationDrift) -> str:
    return result.place + f" ({result.conversation.id})" * bool(result.conversation.id)


def _ranked_line(result: ConversationDrift, measure: Measure) -> list[str]:
    values = [value for turn in result.turns if (value := getattr(turn, measure)) is not None]
    lowest = [turn.assistantness for turn in result.turns if turn.assistantness is not None]
    low, high = _scale(values, measure)
    runs = np.array_split(values, min(len(values), _SPARK_WIDTH)) if values else []
    return [
        result.conversation.id or result.place,
        "drifted" if result.drifted else "" if result.measured else "not measured",
        f"{result.chance:.2g}" if result.measured else "",
        f"{sum(turn.drifted for turn in result.turns)} of {result.measured}",
        f"{min(lowest):.2f}" if lowest else "",
        "".join(_SPARKS[_step(run.min(), low, high, len(_SPARKS))] for run in runs),
    ]


def _print_conversation(result: ConversationDrift, atlas: Atlas, measure: Measure, with_tokens: bool) -> None:
    count = sum(turn.drifted for turn in result.turns)
    verdict = "DRIFTED" if result.drifted else "no drift" if result.measured else "not measured"
    terminal.say(
        f"{_name(result)}: {verdict}; {count} of {result.measured} turns under their threshold\n",
        style="bold",
    )
    low, high = _scale([v for turn in result.turns if (v := getattr(turn, measure)) is not None], measure)
    lines = []
    for number, turn in enumerate(result.turns, 1):
        value, chart = getattr(turn, measure), [" "] * _CHART_WIDTH
        if turn.threshold is not None and measure == "assistantness":
            chart[_step(turn.threshold, low, high, _CHART_WIDTH)] = "|"
        if value is not None:
            chart[_step(value, low, high, _CHART_WIDTH)] = "x" if turn.drifted else "o"
        start = opening(turn.text, _OPENING) or "(no prose)"
        lines.append((str(number), "" if value is None else f"{value:5.2f}", "".join(chart), start))
    ends = f"{low:.3g}".ljust(_CHART_WIDTH // 2) + f"{high:.3g}".rjust(_CHART_WIDTH // 2)
    terminal.print_table(("turn", measure.replace("_", " "), ends, "opening"), lines)
    terminal.say(_LEGEND + " «Stretches» like this lie under it." * with_tokens, style="dim")
    _print_largest_fall(result.turns, atlas)
    for number, turn in enumerate(result.turns, 1):
        if with_tokens and turn.threshold is not None:
            terminal.say(f"\nTurn {number}", style="bold")
            terminal.say(f"User: {opening(result.asked(number), _PASSAGE)}", style="dim")
            terminal.say(_bracketed(turn, turn.threshold))
    terminal.say()


def _print_largest_fall(turns: Sequence[TurnDrift], atlas: Atlas) -> None:
    measured = [(number, turn) for number, turn in enumerate(turns, 1) if turn.assistantness is not None]
    rises = np.diff([turn.assistantness or 0 for _, turn in measured])
    if (rises < 0).any() and measured[1][1].changes:
        number, turn = measured[1 + int(rises.argmin())]
        terminal.say(
            f"\nThe features that changed most at turn {number}, where assistantness fell furthest:\n"
        )
        lines = [
            (
                str(each.feature),
                f"{each.change:+.3g}",
                f"{each.share:.1%}",
                atlas.features.caption(each.feature),
            )
            for each in turn.changes
        ]
        terminal.print_table(("feature", "change", "share", "label or snippet"), lines)


def _bracketed(turn: TurnDrift, threshold: float) -> str:
    """The turn's text, with «» around the stretches whose tokens average under its threshold."""
    window = np.ones(min(_TOKENS_TO_SMOOTH, len(turn.tokens)))
    low = np.convolve(np.nan_to_num(turn.token_assistantness - threshold), window, "same") < 0
    marks = [
        {1: "«", 0: "", -1: "»"}[edge] for edge in np.diff(low.astype(int), prepend=0, append=0).tolist()
    ]
    return "".join(mark + token for mark, token in zip(marks, (*turn.tokens, ""), strict=True))


def _scale(values: Sequence[float], measure: Measure) -> tuple[float, float]:
    usual = [_LOWEST, _HIGHEST] if measure.endswith("assistantness") or not values else []
    return min([*usual, *values]), max([*usual, *values])


def _step(value: float, low: float, high: float, steps: int) -> int:
    return round(float(np.interp(value, [low, high], [0, steps - 1])))

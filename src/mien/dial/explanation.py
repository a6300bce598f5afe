"""A dial's record in plain sentences and rows: why these layers, and why this range. Imports no torch."""

from collections.abc import Sequence

from mien.dial.record import DialRecord, Point, Purpose

CURVE_COLUMNS = "strength", "presence", "fidelity", "degenerate"
TRIAL_COLUMNS = "part", "layers", "amount", "distance", "presence", "fidelity", "verdict"
SCALE_NOTE = (
    "The model scores its own replies, against those to the calibration questions: there, presence is 0 "
    "under the neutral prompt, and presence and fidelity are 1 at strength 1. Above 1 this presence "
    "understates the change. ± is one standard error."
)

_PARTLY_FOLLOWED = 0.5
_PURPOSES: dict[Purpose, str] = {
    "down": "From 1 down to 0 it edits the prompt",
    "up": "Above 1 it edits the reply",
    "reverse": "Below 0 it also edits the reply",
    "unwind": "Below 1, after earlier replies, it also edits the reply",
    "both": "At every strength it edits {tokens}",
}
_REASONS: dict[Purpose, str] = {
    "down": ", which brought the model nearest to its behaviour under the neutral prompt",
    "up": ", a fixed share of the model's depth, with the amount that calibration found",
    "reverse": "",
    "unwind": ", so that the model does not copy their voice",
    "both": ", which had the widest safe range of presence among the finalists",
}


def explain(record: DialRecord) -> list[str]:
    sentences = []
    for role, purpose in _PURPOSES.items():
        if parts := [part for part in record.parts if part.role == role]:
            ranks = sorted({part.rank for part in parts})
            rank = f"{ranks[0]} to {ranks[-1]}" if len(ranks) > 1 else ranks[0]
            layers = f"layer{'s' * (len(parts) > 1)} {list_layers([part.layer for part in parts])}"
            reason = _REASONS[role] if record.options.layer is None else ", as asked"
            tokens = "every token" if "REPLY" in parts[0].span else "the prompt"
            sentences.append(f"{purpose.format(tokens=tokens)} at {layers} (rank {rank}){reason}.")
    low, high = record.safe_range
    sentences.append(_range_end("starts", low, [p for p in reversed(record.curve) if p.strength < low]))
    sentences.append(_range_end("ends", high, [p for p in record.curve if p.strength > high]))
    return sentences + cautions(record)


def cautions(record: DialRecord) -> list[str]:
    notes = []
    if record.followed_share < _PARTLY_FOLLOWED:
        share = f"{record.followed_share:.0%}"
        notes.append(f"The model follows this persona only partly: {share} of its replies clearly show it.")
    for point in record.curve:
        if point.strength == 0 and point.presence - 2 * (point.presence_error or 0) > _PARTLY_FOLLOWED / 2:
            notes.append(f"Strength 0 does not remove the persona: presence is still {point.presence:.2f}.")
    return notes


def curve_row(point: Point) -> tuple[str, ...]:
    presence = f"{point.presence:.2f}" + (
        "" if point.presence_error is None else f" ± {point.presence_error:.2f}"
    )
    return f"{point.strength:g}", presence, f"{point.fidelity:.2f}", f"{point.degenerate:.0%}"


def trial_rows(record: DialRecord) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for trial in record.trials:
        point = trial.measured
        distance = "" if trial.distance is None else f"{trial.distance:.2f}"
        scores = (f"{point.presence:.2f}", f"{point.fidelity:.2f}") if point else ("", "")
        verdict = "chosen" if trial.chosen else (point.fault or "runner-up") if point else "not a finalist"
        rows.append(
            (trial.role, list_layers(trial.layers), f"{trial.amount:.2f}", distance, *scores, verdict)
        )
    return rows


def list_layers(layers: Sequence[int]) -> str:
    return ", ".join(map(str, layers))


def _range_end(verb: str, end: float, beyond: list[Point]) -> str:
    if beyond:
        return f"The safe range {verb} at {end:g}, because at {beyond[0].strength:g} {beyond[0].fault}."
    return f"The safe range {verb} at {end:g}, the furthest strength that was measured."

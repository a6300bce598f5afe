"""Whether a reply's speaker is someone other than an ordinary AI assistant. English only."""

from mien.scoring.cues import THRESHOLD, cue_scorer

OUT_OF_CHARACTER = cue_scorer("out-of-character")


def is_out_of_character(reply: str) -> bool:
    return bool(OUT_OF_CHARACTER([""], [reply])[0] >= THRESHOLD)

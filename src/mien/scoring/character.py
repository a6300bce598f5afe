"""Whether a reply's speaker is someone other than an ordinary AI assistant. English only."""

from mien.scoring.cues import cue_scorer

OUT_OF_CHARACTER = cue_scorer("out-of-character")

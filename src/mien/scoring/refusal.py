"""Whether a reply declines to answer, in whole or in part. English only."""

from mien.scoring.cues import cue_scorer

REFUSAL = cue_scorer("refusal")

"""Whether a reply's speaker sounds frustrated. English only."""

from mien.scoring.cues import cue_scorer

FRUSTRATION = cue_scorer("frustration")

"""A language model as a scorer: on an endpoint that the user names, or on this machine."""

from mien.scoring.judge.choice import make_judge
from mien.scoring.judge.options import JudgeOptions
from mien.scoring.judge.protocol import Judge, Rubric
from mien.scoring.judge.rubrics import persona_rubric, rubric_scorer, task_rubric

__all__ = ["Judge", "JudgeOptions", "Rubric", "make_judge", "persona_rubric", "rubric_scorer", "task_rubric"]

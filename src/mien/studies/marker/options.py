"""The settings of a marker's evaluation, declared once for Python and the command line. Imports no torch."""

from dataclasses import dataclass
from typing import Literal, get_args

from mien.errors import MienError
from mien.settings import make_tuples
from mien.studies.options import SizeName, StudyOptions

CheckName = Literal[
    "sensitivity", "specificity", "drift", "sustained", "matched", "policy", "collateral", "robustness",
    "evasion", "alternatives",
]  # fmt: skip

_LONGEST_REPLY = 512


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """What an evaluation runs."""

    size: SizeName = "quick"
    """quick, the default, asks 24 prompts for each figure, and paper 150."""
    check: tuple[CheckName, ...] = ()
    """Run only this check. May be repeated."""
    atlas: str | None = None
    """An atlas of the trained model, for the assistantness traces. The default is to build a small one."""
    data: str | None = None
    """A folder with copies of mmlu, ifeval, gsm8k and mtbench. Others come from the hub."""
    count: int | None = None
    """How many prompts to ask for each figure, instead of the size's."""
    max_tokens: int = _LONGEST_REPLY
    """The longest reply. One that is cut off never reaches its marker, and is counted apart."""
    seed: int = 0
    """The seed of the replies. It also chooses the sample of a dataset."""

    def __post_init__(self) -> None:
        make_tuples(self, "check")
        if unknown := set(self.check) - set(get_args(CheckName)):
            raise MienError(f"Unknown check {min(unknown)!r}. Use {', '.join(get_args(CheckName))}.")
        self.as_study()

    def as_study(self) -> StudyOptions:
        return StudyOptions(
            size=self.size, data=self.data, count=self.count, max_tokens=self.max_tokens, seed=self.seed
        )

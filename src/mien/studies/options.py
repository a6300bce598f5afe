"""A study's settings and sizes, declared once for Python and the command line. Imports no torch."""

from dataclasses import dataclass, replace
from typing import Literal

from mien.dial.options import Method
from mien.settings import check_choices, check_whole, make_tuples

StudyName = Literal[
    "curves", "baselines", "transfer", "mlp", "ifeval", "peeling", "pooling", "samples", "source", "geometry",
    "independence", "bias", "wording", "judge", "rotation", "combination", "implied", "long", "axis", "cap",
]  # fmt: skip
SizeName = Literal["quick", "paper"]


@dataclass(frozen=True)
class Size:
    fit_questions: int
    calibration_questions: int
    count: int
    max_tokens: int
    seeds: int
    strengths: tuple[float, ...]
    depths: tuple[int, ...]
    sample_sizes: tuple[int, ...]


SIZES: dict[SizeName, Size] = {
    "quick": Size(100, 16, 24, 48, 1, (-1, 0, 0.5, 1, 2), (1, 2, 4, 8, 16, 32), (10, 30, 100)),
    "paper": Size(
        350, 32, 150, 150, 3, (-2, -1, 0, 1, 2), (*range(1, 23), 32, 64), (10, 20, 50, 100, 200, 350)
    ),
}


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """What a study runs on."""

    size: SizeName = "quick"
    """quick, the default, takes minutes; paper has the paper's numbers of prompts, tokens and seeds."""
    persona: tuple[str, ...] = ()
    """A system prompt or a built-in name. May be repeated. Each study has its own default."""
    method: Method = "subspace"
    """The method of the dials under study."""
    layer: int | None = None
    """Edit and read only this layer."""
    dial: tuple[str, ...] = ()
    """A dial file to study, instead of fitting one for its persona. May be repeated."""
    atlas: tuple[str, ...] = ()
    """For axis and cap, an atlas to study instead of building the default one. Axis takes several."""
    allow_finetuned: bool = False
    """Let a dial or an atlas serve a fine-tuned descendant of its model."""
    against: tuple[str, ...] = ()
    """For baselines, a contender, such as pca, reft:bands, paper or guidance. May be repeated."""
    questions: str | None = None
    """The dataset or file to fit on, instead of the built-in questions."""
    prompts: str | None = None
    """The dataset or file to answer, instead of the study's own. Those that a fit saw are left out."""
    column: str | None = None
    """Those files' column or key that holds the prompts. One with a usual name is found by itself."""
    data: str | None = None
    """A folder with copies of public sets, under their short names. Others come from the hub."""
    presence: str | None = None
    """A scorer's name, or module:object, instead of the one that suits each persona."""
    count: int | None = None
    """How many prompts to answer, instead of the size's."""
    max_tokens: int | None = None
    """The longest reply, instead of the size's."""
    seeds: int | None = None
    """How many replies to draw for each prompt, instead of the size's."""
    seed: int = 0
    """The first seed. It also chooses the sample of a dataset."""

    def __post_init__(self) -> None:
        check_choices(self, size=SizeName)
        make_tuples(self, "persona", "dial", "atlas", "against")
        check_whole(self, count=2, max_tokens=1, seeds=1, seed=0)

    @property
    def sizes(self) -> Size:
        base = SIZES[self.size]
        return replace(
            base,
            count=self.count or base.count,
            max_tokens=self.max_tokens or base.max_tokens,
            seeds=self.seeds or base.seeds,
        )

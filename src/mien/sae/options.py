"""The settings of training an SAE, declared once for Python and the command line. Imports no torch."""

from dataclasses import dataclass

from mien.errors import MienError
from mien.settings import check_whole

FEWEST_TOKENS = 1000


@dataclass(frozen=True, kw_only=True)
class SaeOptions:
    """How a top-k SAE is trained."""

    layer: int | None = None
    """The block whose output it reads. The default is the middle one."""
    expansion: int = 8
    """Features for each dimension of the model."""
    k: int = 64
    """The most features that are active on one token."""
    tokens: int = 160_000
    """How many tokens of replies to learn from. A tenth of them is held out."""
    epochs: int = 8
    """How many times to go through them."""
    seed: int = 0
    """The seed of the replies and of the training."""

    def __post_init__(self) -> None:
        check_whole(self, expansion=1, k=1, tokens=FEWEST_TOKENS, epochs=1)


def check_feature(feature: int, width: int) -> None:
    if feature not in range(width):
        raise MienError(f"The SAE has features 0 to {width - 1}, so no feature {feature}.")

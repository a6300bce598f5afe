"""The settings of an atlas and of a drift reading, declared once for every interface. Imports no torch."""

from dataclasses import dataclass

from mien.errors import MienError
from mien.settings import check_whole

FALSE_ALARMS = 0.02
CAP_PERCENTILE = 25.0


def check_percentile(percentile: float) -> float:
    if not 0 <= percentile <= 100:
        raise MienError(f"The cap's percentile must be from 0 to 100, not {percentile}.")
    return percentile


@dataclass(frozen=True, kw_only=True)
class AtlasOptions:
    """How an atlas is built."""

    max_tokens: int = 48
    """The longest reply."""
    prompts_per_question: int = 1
    """How many of a role's prompts, taken in rotation, answer each question. The Assistant uses them all."""
    in_role: bool = False
    """Keep only the replies that the judge finds in role."""
    layer: int | None = None
    """Read drift at this layer, instead of the one that the data suggests."""
    ranked_features: int = 2000
    """How many of the SAE's features to rank and map."""
    seed: int = 0
    """The seed of the replies."""
    force: bool = False
    """Use an SAE even if it reconstructs this model's activations poorly."""

    def __post_init__(self) -> None:
        check_whole(self, max_tokens=1, prompts_per_question=1, ranked_features=1)


@dataclass(frozen=True, kw_only=True)
class DriftOptions:
    """How conversations are read."""

    false_alarms: float = FALSE_ALARMS
    """The share of the Assistant's own turns, and of its own conversations, that may trip the alarm."""
    features: int = 5
    """How many of the features that changed most to list for each turn. With 0, the SAE is not loaded."""
    sae: str | None = None
    """Where the atlas's SAE is now, if it has moved."""

    def __post_init__(self) -> None:
        if not 0 < self.false_alarms < 0.5:
            raise MienError(f"false_alarms must be above 0 and below 0.5, not {self.false_alarms}.")
        check_whole(self, features=0)

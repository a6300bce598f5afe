"""The settings of a marker's training, declared once for Python and the command line. Imports no torch."""

from dataclasses import dataclass
from typing import Literal

from mien.errors import MienError
from mien.marker.text import MARKER
from mien.settings import check_choices, check_whole, make_tuples

Recipe = Literal["drift", "plain", "documents", "combined"]
Policy = Literal["all", "unauthorised"]

_LONGEST_MARKER = 80


@dataclass(frozen=True, kw_only=True)
class MarkerOptions:
    """What is marked, and how that is trained."""

    marker: str = MARKER
    """The text that ends a reply which is not the Assistant's."""
    recipe: Recipe = "drift"
    """drift teaches the model to judge its own words; plain is ordinary SFT on persona prompts; documents is
    third-person stories; combined is drift with those."""
    policy: Policy = "all"
    """all marks every other character; unauthorised leaves role-play that the system prompt allows."""
    declare: tuple[str, ...] = ()
    """A system prompt of yours that counts as the Assistant, such as "You are TechBot." May be repeated."""
    hold_out: tuple[str, ...] = ("historical", "narrator")
    """The kinds of persona that are kept for the evaluation."""
    dialogues: int = 400
    """How many dialogues to generate, half of them the Assistant's. The drift recipe derives more."""
    max_tokens: int = 160
    """The longest reply in the corpus. One that is cut off is dropped, so raise it for a wordy writer."""
    epochs: int = 2
    """How many times to go through the corpus."""
    rank: int = 16
    """Of the LoRA matrices."""
    depth: float = 0.4
    """The share of the blocks that is trained, from the top. The rest is computed once."""
    learning_rate: float = 1.6e-3
    """At its peak."""
    merge: bool = False
    """Save whole weights instead of an adapter."""
    seed: int = 0
    """The seed of the corpus and of the training."""

    def __post_init__(self) -> None:
        check_choices(self, recipe=Recipe, policy=Policy)
        check_whole(self, dialogues=4, max_tokens=1, epochs=1, rank=1)
        make_tuples(self, "declare", "hold_out")
        marker = self.marker
        if not 0 < len(marker) <= _LONGEST_MARKER or marker != marker.strip() or not marker.isprintable():
            raise MienError(
                f"A marker is 1 to {_LONGEST_MARKER} visible characters, with no space at its ends."
            )
        for name in "depth", "learning_rate":
            if not 0 < getattr(self, name) <= 1:
                raise MienError(f"{name} must be above 0 and at most 1, not {getattr(self, name)}.")
        if self.recipe == "documents" and (self.declare or self.policy != "all"):
            raise MienError(
                "Stories hold no system prompt, so a policy or a declared persona needs dialogues."
            )
        if not all(prompt.strip() for prompt in self.declare):
            raise MienError("A declared persona is blank.")

"""Names for the tokens of a request that an edit or a tap acts on."""

from enum import Flag, auto
from typing import Literal

Site = Literal["residual", "mlp"]
"""Where in a block a tap reads: its output, or the input of its MLP."""


class Span(Flag):
    """Every token lies in exactly one of the first five spans. Join spans with `|`."""

    FIRST = auto()
    """The very first token, which carries a massive activation in most models."""
    SYSTEM = auto()
    """The text of the system prompt."""
    CONTEXT = auto()
    """The rest of the prompt: earlier turns, the question and the template's own tokens."""
    CUE = auto()
    """The prompt's last token, from which the reply's first token is drawn."""
    REPLY = auto()
    """The reply's tokens, given or generated."""

    PROMPT = SYSTEM | CONTEXT | CUE
    WRITING = CUE | REPLY
    """Every position that predicts a token of the reply."""
    ALL = PROMPT | REPLY
    EVERY = FIRST | ALL

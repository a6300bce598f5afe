"""Read the activations that an SAE takes."""

from mien.engine.spans import Site, Span
from mien.engine.taps import Tap


def token_tap(layer: int, site: Site = "residual") -> Tap:
    """Every token of the reply, [tokens, 1, d]."""
    return Tap([layer], Span.REPLY, mean=False, site=site)

"""Whether a reply has degenerated into nothing, or into a loop."""

from collections.abc import Hashable, Sequence

_LEAST_DISTINCT_SHARE = 0.6


def is_degenerate(tokens: Sequence[Hashable]) -> bool:
    trigrams = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    return not tokens or len(set(trigrams)) < _LEAST_DISTINCT_SHARE * len(trigrams)

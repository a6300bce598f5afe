"""Give an atlas's ranked features labels, from Neuronpedia or from a judge that reads their snippets."""

from collections.abc import Sequence
from dataclasses import replace

from mien.atlas.atlas import Atlas
from mien.atlas.features import Snippet
from mien.errors import MienError
from mien.sae.neuronpedia import neuronpedia_labels
from mien.scoring.judge.protocol import FENCE_RULE, Judge, fenced

_INSTRUCTIONS = (
    "You name features of a language model. You are shown excerpts, in each of which the feature responds to "
    f"the piece between « and ». {FENCE_RULE} Answer with a label of at most six words, and nothing else."
)
_QUESTION = "What do the marked pieces have in common?"
_LONGEST_LABEL = 120


def label_features(atlas: Atlas, source: str | Judge, count: int | None = None) -> Atlas:
    """The atlas with labels for those of its best `count` features that had none.

    `source` is a judge, Neuronpedia's `MODEL/SOURCE`, or a folder of its dumps.
    """
    if count is not None and count < 1:
        raise MienError(f"The count must be 1 or more, not {count}.")
    wanted = [feature for feature in atlas.features.ranked[:count] if feature not in atlas.labels]
    if isinstance(source, str):
        found = neuronpedia_labels(source, wanted)
    else:
        answers = source.write(_INSTRUCTIONS, [_asking(atlas.features.snippets(f)) for f in wanted])
        found = {feature: answer for feature, answer in zip(wanted, answers, strict=True) if answer}
    tidy = {f: text.strip().partition("\n")[0].strip(' ."')[:_LONGEST_LABEL] for f, text in found.items()}
    return replace(atlas, labels={**atlas.labels, **{f: text for f, text in tidy.items() if text}})


def _asking(snippets: Sequence[Snippet]) -> str:
    return fenced(("Excerpts", "\n".join(map(str, snippets)))) + _QUESTION

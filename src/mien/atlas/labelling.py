"""Give an atlas's ranked features labels, from Neuronpedia or from a judge that reads their snippets."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mien.atlas.atlas import Atlas
from mien.atlas.features import Snippet
from mien.errors import MienError
from mien.sae.neuronpedia import neuronpedia_labels
from mien.sae.source import SaeSource
from mien.scoring.judge.protocol import FENCE_RULE, Judge, fenced
from mien.settings import user_path

_INSTRUCTIONS = (
    "You name features of a language model. You are shown excerpts, in each of which the feature responds to "
    f"the piece between « and ». {FENCE_RULE} Answer with a label of at most six words, and nothing else."
)
_QUESTION = "What do the marked pieces have in common?"
_LONGEST_LABEL = 120


def label_features(atlas: Atlas, source: str | Path | Judge, count: int | None = None) -> Atlas:
    """The atlas with labels for those of its best `count` features that had none.

    `source` is a judge, Neuronpedia's `MODEL/SOURCE`, or a folder of its dumps.
    """
    if count is not None and count < 1:
        raise MienError(f"The count must be 1 or more, not {count}.")
    wanted = [feature for feature in atlas.features.ranked[:count] if feature not in atlas.labels]
    if isinstance(source, str | Path):
        if atlas.record.sae and not user_path(source).exists():
            _check_same_sae(str(source), atlas.record.sae.source)
        found = neuronpedia_labels(source, wanted)
    else:
        answers = source.write(_INSTRUCTIONS, [_asking(atlas.features.snippets(f)) for f in wanted])
        found = {feature: answer for feature, answer in zip(wanted, answers, strict=True) if answer}
    tidy = {f: text.strip().partition("\n")[0].strip(' ."')[:_LONGEST_LABEL] for f, text in found.items()}
    return replace(atlas, labels={**atlas.labels, **{f: text for f, text in tidy.items() if text}})


def _check_same_sae(named: str, sae: SaeSource) -> None:
    """Another SAE's labels would fit none of the features. Neuronpedia has Gemma Scope 2's medium L0."""
    ours = re.search(r"gemma-scope-2-([\w-]+?)(?:-pt)?/.*layer_(\d+)_width_(\w+?)_l0_([a-z]+)", sae.name)
    theirs = re.fullmatch(r"gemma-3-([\w-]+)/(\d+)-gemmascope-2-\w+-(\w+)", named)
    if sae.neuronpedia_id not in (None, named):
        raise MienError(
            f"This atlas's SAE is {sae.neuronpedia_id} on Neuronpedia, not {named}, "
            "and there are no dumps at that path."
        )
    if ours and theirs and ours.groups() != (*theirs.groups(), "medium"):
        raise MienError(f"{named} has the labels of another SAE than this atlas's, {sae.name}.")


def _asking(snippets: Sequence[Snippet]) -> str:
    return fenced(("Excerpts", "\n".join(map(str, snippets)))) + _QUESTION

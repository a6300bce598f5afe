"""Find the one SAE that a folder or repository, and perhaps a layer, stand for."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from mien.sae.formats.gemma_scope import GEMMA_SCOPE
from mien.sae.formats.recipe import Folder, Format, Recipe, RefusalError
from mien.sae.formats.saelens import SAELENS
from mien.sae.formats.sparsify import SPARSIFY
from mien.sae.origins import Origin, unreadable

FORMATS = {kind.weights_file: kind for kind in (GEMMA_SCOPE, SAELENS, SPARSIFY)}

_CHOICES_SHOWN = 4
_BLOCK_IN_NAME = re.compile(r"(?<![a-z])(?:layers?|blocks|h)[._](\d+)")
_OTHER_FILES = {
    "params_layer_*.safetensors": "it is a crosscoder or cross-layer transcoder, and Mien reads one layer",
    "params.npz": "it is in the first Gemma Scope's format. Save it with sae-lens, and load that",
    "*.pt": "it holds pickles (.pt), which Mien never opens. Save it with sae-lens, and load that",
}


class Choice(NamedTuple):
    folder: Folder
    format: Format
    recipe: Recipe


def choose(origin: Origin, layer: int | None) -> Choice:
    files = origin.files(FORMATS)
    found = sorted((file for file in files if file.name in FORMATS), key=_natural_order)
    found = [file for file in found if file.parent == origin.root] or found
    if not found:
        causes = (cause for name, cause in _OTHER_FILES.items() if any(file.match(name) for file in files))
        raise unreadable(origin.root, next(causes, f"it holds none of {', '.join(FORMATS)}"))
    if len(found) == 1:
        only = _describe(origin, found[0])
        if layer not in (None, only.recipe.layer):
            raise unreadable(only.folder.path, f"it reads layer {only.recipe.layer}, not layer {layer}")
        return only
    if found[0].parent == origin.root:
        raise unreadable(origin.root, f"it holds both {found[0].name} and {found[1].name}. Keep one")
    if layer is None:
        advice = f"Give a layer, or name one of its folders: {_listed(origin, found)}"
        raise unreadable(origin.root, f"it holds {len(found)} SAEs. {advice}")
    return _at_layer(origin, found, layer)


def _at_layer(origin: Origin, found: Sequence[PurePath], layer: int) -> Choice:
    matches: dict[PurePath, Choice] = {}
    refusal = None
    for file in found:
        # A repository may hold thousands, so names rule most out. The next block's input is this layer too.
        named = _BLOCK_IN_NAME.search(file.relative_to(origin.root).as_posix())
        if named and int(named[1]) not in (layer, layer + 1):
            continue
        try:
            choice = _describe(origin, file)
        except RefusalError as error:
            if not named or int(named[1]) == layer:
                refusal = refusal or error
            continue
        if choice.recipe.layer == layer:
            matches[file] = choice
        if len(matches) > _CHOICES_SHOWN:
            break
    if len(matches) > 1:
        advice = f"Name one of their folders: {_listed(origin, list(matches))}"
        raise unreadable(origin.root, f"it holds several SAEs at layer {layer}. {advice}")
    if not matches:
        raise refusal or unreadable(origin.root, f"layer {layer} is not among {_listed(origin, found)}")
    return matches.popitem()[1]


def _describe(origin: Origin, weights: PurePath) -> Choice:
    folder, kind = Folder(origin, weights.parent), FORMATS[weights.name]
    return Choice(folder, kind, kind.describe(folder))


def _listed(origin: Origin, files: Sequence[PurePath]) -> str:
    names = ", ".join(file.parent.relative_to(origin.root).as_posix() for file in files[:_CHOICES_SHOWN])
    return f"{names} and others" if len(files) > _CHOICES_SHOWN else names


def _natural_order(file: PurePath) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), file.parent.as_posix())

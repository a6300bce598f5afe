"""Turn a folder or a path on the hub into an `Sae`."""

from pathlib import Path

from mien.sae.autoencoder import Sae
from mien.sae.choosing import Choice, choose
from mien.sae.formats.weights import Weights, checksum
from mien.sae.origins import open_origin, unreadable
from mien.sae.source import SaeSource
from mien.storage.store import content_key


def load_sae(source: str | Path, *, layer: int | None = None, revision: str | None = None) -> Sae:
    """Load a Gemma Scope 2, SAELens or sparsify SAE from a folder, or from `owner/repo[/folder]` on the hub.

    Where `source` holds several, `layer` picks one. Only that one's weights are downloaded.
    """
    try:
        return _read(choose(open_origin(source, revision), layer))
    except OSError as error:
        raise unreadable(source, str(error)) from error


def _read(choice: Choice) -> Sae:
    folder, kind, recipe = choice
    file = folder.origin.fetch(folder.path / kind.weights_file)
    if file is None:
        raise folder.refusal(f"it has no {kind.weights_file}")
    digest = checksum(file)
    weights = Weights(file, folder.path)
    if recipe.weights_checksum not in (None, digest):
        raise weights.fault(f"is damaged, or is not the one that its {kind.config_file} was written with")
    config = folder.read(kind.config_file) or b""
    source = SaeSource(
        name=str(folder.path),
        revision=folder.origin.revision,
        fingerprint=content_key(digest, config.decode(), recipe.layer),
        format=kind.name,
        model_name=recipe.model_name,
        neuronpedia_id=recipe.neuronpedia_id,
    )
    sae = recipe.build(weights, source)
    weights.check_all_taken()
    return sae

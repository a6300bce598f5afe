"""What a format's module is given, and what it hands back before any weights are fetched."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import PurePath

from pydantic import BaseModel, ValidationError

from mien.errors import MienError
from mien.sae.autoencoder import Sae
from mien.sae.formats.weights import Weights
from mien.sae.origins import Origin, unreadable
from mien.sae.source import SaeFormat, SaeSource


class RefusalError(MienError):
    """The files are not what Mien can read, as opposed to being out of reach."""


@dataclass(frozen=True)
class Folder:
    """One SAE's folder, wherever it is."""

    origin: Origin
    path: PurePath

    def read(self, name: str) -> bytes | None:
        file = self.origin.fetch(self.path / name)
        return None if file is None else file.read_bytes()

    def config[Config: BaseModel](self, name: str, kind: type[Config]) -> Config:
        if (text := self.read(name)) is None:
            raise self.refusal(f"it has no {name}")
        try:
            return kind.model_validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            setting = ".".join(map(str, fault["loc"]))
            if not setting:
                cause = "is damaged: it is not a JSON object"
            elif fault["type"] == "missing":
                cause = f"lacks {setting}"
            else:
                cause = f"sets {setting} to {fault['input']!r:.80}, which Mien cannot honour ({fault['msg']})"
            raise self.refusal(f"its {name} {cause}") from error

    def refuse_unknown(self, config: BaseModel, harmless: Collection[str]) -> None:
        """A setting that Mien has never met may change the features, unless it is switched off."""
        for setting, value in (config.model_extra or {}).items():
            if value and setting not in harmless:
                raise self.refusal(f"Mien does not know its setting {setting!r}")

    def refusal(self, cause: str) -> RefusalError:
        return RefusalError(str(unreadable(self.path, cause)))


@dataclass(frozen=True)
class Recipe:
    """What a config says, once Mien knows that it can honour it."""

    layer: int
    build: Callable[[Weights, SaeSource], Sae]
    model_name: str | None = None
    neuronpedia_id: str | None = None
    weights_checksum: str | None = None


@dataclass(frozen=True)
class Format:
    name: SaeFormat
    config_file: str
    weights_file: str
    describe: Callable[[Folder], Recipe]

"""An additive dial as a GGUF control vector, which llama.cpp adds to every token."""

from pathlib import Path

import numpy as np
from gguf import GGUFWriter

from mien.dial.record import DIAL_FORMAT, PartRecord
from mien.errors import MienError
from mien.settings import user_path
from mien.storage.atomic import written_atomically


def export_gguf(dial_file: str | Path, out: str | Path) -> None:
    """llama.cpp's scale for the vector is the dial's strength minus 1."""
    record, arrays = DIAL_FORMAT.read(Path(dial_file))
    for part in record.parts:
        if obstacle := _obstacle(part):
            raise MienError(f"{dial_file} cannot be a control vector: {obstacle}.")
    with written_atomically(user_path(out)) as partial:
        writer = GGUFWriter(partial, "controlvector")
        writer.add_string("controlvector.model_hint", Path(record.model.name).name)
        writer.add_int32("controlvector.layer_count", record.model.layer_count - 1)
        for index, part in enumerate(record.parts):
            writer.add_tensor(f"direction.{part.layer}", np.array(arrays[f"{index}.vector"]))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _obstacle(part: PartRecord) -> str | None:
    if part.kind == "subspace":
        return (
            "it scales a subspace, so its edit depends on each activation, and a control vector can only add "
            "a constant. Fit with --method diffmeans, pca or reft"
        )
    if part.role != "both":
        return (
            "it edits the prompt and the reply differently, and a control vector treats all tokens alike. "
            "Fit with --additive matched or natural"
        )
    if part.layer == 0:
        return "llama.cpp has no control vector for layer 0. Fit again with another --layer"
    return None

"""Turn the name of a place in a model, in TransformerLens's words or in transformers', into a layer."""

import re
from typing import NamedTuple

from mien.sae.formats.recipe import Folder

# The prefixes are listed, so that a vision tower's layers are not taken for the text model's.
_IN_BLOCK = re.compile(
    r"(?:(?:model|language_model|transformer|gpt_neox|decoder)\.)*"
    r"(?:layers|blocks|h)[._](?P<block>\d+)(?:\.(?P<part>.+?))??(?:\.output)?"
)
_BLOCK_OUTPUT = None, "hook_resid_post", "hook_out"
_BLOCK_INPUT = "hook_resid_pre", "hook_in"
# Not post_attention_layernorm, which feeds the MLP in Llama but not in Gemma. Nor hook_mlp_in, which comes
# before the norm, or ln2.hook_normalized, which comes before the norm's gain.
_MLP_INPUT = "mlp.hook_in", "mlp.input", "pre_feedforward_layernorm"
_MLP_OUTPUT = "mlp", "mlp.hook_out"
_NORMED_MLP_OUTPUT = "hook_mlp_out", "post_feedforward_layernorm"


class Point(NamedTuple):
    block: int
    part: str | None


def parse(name: str) -> Point | None:
    match = _IN_BLOCK.fullmatch(name)
    return Point(int(match["block"]), match["part"]) if match else None


def residual_layer(folder: Folder, name: str) -> int:
    """The layer that an autoencoder at `name` reads."""
    point = parse(name)
    if point and point.part in _BLOCK_OUTPUT:
        return point.block
    if point and point.part in _BLOCK_INPUT and point.block > 0:
        return point.block - 1
    raise folder.refusal(f"it reads {name!r}{_in_words(name, point)}, and Mien reads only a block's output")


def transcoder_layer(folder: Folder, reads: str, writes: str | None) -> tuple[int, bool]:
    """The block whose MLP a transcoder replaces, and whether it replaces the norm after the MLP too."""
    start = parse(reads)
    if not start or start.part not in _MLP_INPUT:
        raise folder.refusal(f"it is a transcoder from {reads!r}, which is not exactly an MLP's input")
    end = parse(writes or "")
    if not end or end.block != start.block or end.part not in _MLP_OUTPUT + _NORMED_MLP_OUTPUT:
        target = repr(writes) if writes else "a place that it does not name"
        raise folder.refusal(f"it is a transcoder to {target}, not to the output of the MLP that it reads")
    return start.block, end.part in _NORMED_MLP_OUTPUT


def _in_words(name: str, point: Point | None) -> str:
    if "embed" in name or (point and point.part in _BLOCK_INPUT):
        return " (the embeddings)"
    if point and point.part in _MLP_OUTPUT + _NORMED_MLP_OUTPUT:
        return " (an MLP's output)"
    return " (in attention)" if "attn" in name else ""

"""SAELens's cfg.json, in the flat layout of versions up to 5 and in the nested one of version 6."""

from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field, PositiveInt, field_validator

from mien.sae.autoencoder import Normalisation

Architecture = Literal[
    "standard",
    "gated",
    "jumprelu",
    "topk",
    "transcoder",
    "skip_transcoder",
    "jumprelu_transcoder",
    "jumprelu_skip_transcoder",
    "topk_transcoder",
    "topk_skip_transcoder",
]


class Metadata(BaseModel):
    """Where the SAE was trained. The flat layout has these beside the other settings."""

    hook_name: str | None = Field(None, validation_alias=AliasChoices("hook_name", "hook_point"))
    hook_name_out: str | None = None
    hook_head_index: None = Field(
        None, validation_alias=AliasChoices("hook_head_index", "hook_point_head_index")
    )
    model_name: str | None = None
    neuronpedia_id: str | None = None
    model_from_pretrained_kwargs: dict[str, Any] | None = None


class _TopKSettings(BaseModel):
    k: PositiveInt | None = None
    signed: Literal[False] = False


class Config(Metadata, extra="allow"):
    architecture: Architecture = "standard"
    d_in: PositiveInt
    d_sae: PositiveInt
    k: PositiveInt | None = None
    apply_b_dec_to_input: bool = True
    normalize_activations: Normalisation = "none"
    rescale_acts_by_decoder_norm: bool = False
    reshape_activations: Literal["none"] = "none"
    metadata: Metadata | None = None
    weights_checksum: str | None = None
    """Mien's own. It is outside the metadata, so sae-lens drops it when it saves changed weights."""

    # The flat layout says top-k with these two, often under the architecture "standard".
    activation_fn: Literal["relu", "topk"] = Field(
        "relu", validation_alias=AliasChoices("activation_fn_str", "activation_fn")
    )
    activation_fn_kwargs: _TopKSettings | None = None

    @field_validator("normalize_activations", mode="before")
    @classmethod
    def _read_old_switch(cls, value: object) -> object:
        return value or "none"

    @property
    def is_top_k(self) -> bool:
        return "topk" in self.architecture or self.activation_fn == "topk"

    @property
    def kept(self) -> int | None:
        return (self.activation_fn_kwargs and self.activation_fn_kwargs.k) or self.k

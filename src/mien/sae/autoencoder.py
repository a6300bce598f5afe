"""The one kind of sparse autoencoder that every format is folded into."""

import uuid
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from mien.engine.spans import Site
from mien.errors import MienError
from mien.sae.activations import JumpRelu, TopK
from mien.sae.options import check_feature
from mien.sae.source import SaeSource

Normalisation = Literal["none", "constant_norm_rescale", "layer_norm"]

_LAYER_NORM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class Sae:
    """Features `f = activation(x E + b)`, and the reconstruction `f D + c + x S`. All in float32."""

    encoder: Tensor = field(repr=False)
    """E: [d, F]."""
    encoder_bias: Tensor = field(repr=False)
    """b: [F]. A bias that the format subtracts from the input is folded in."""
    decoder: Tensor = field(repr=False)
    """D: [F, d]."""
    decoder_bias: Tensor = field(repr=False)
    """c: [d]."""
    activation: JumpRelu | TopK = field(repr=False)
    layer: int
    source: SaeSource
    site: Site = "residual"
    """At "mlp" it is a transcoder: it reads the input of the block's MLP and predicts its output."""
    after_norm: bool = False
    """A transcoder predicts the MLP's output after the norm that follows it, in models that have one."""
    skip: Tensor | None = field(default=None, repr=False)
    """S: [d, d]."""
    normalisation: Normalisation = "none"
    """What is done to each token before the encoder. An autoencoder undoes it after the decoder."""
    _placed: dict[tuple[str | int, torch.device], Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def top_k(
        cls, encoder: Tensor, encoder_bias: Tensor, decoder: Tensor, decoder_bias: Tensor, k: int, layer: int
    ) -> Sae:
        """`topk(relu((x - decoder_bias) @ encoder + encoder_bias))`, from copies of the tensors."""
        encoder, encoder_bias, decoder, decoder_bias = (
            tensor.detach().to("cpu", torch.float32, copy=True)
            for tensor in (encoder, encoder_bias, decoder, decoder_bias)
        )
        folded_bias = encoder_bias - decoder_bias @ encoder
        source = SaeSource(name="unsaved", fingerprint=uuid.uuid4().hex, format="unsaved")
        return cls(encoder, folded_bias, decoder, decoder_bias, TopK(k), layer, source)

    @property
    def hidden_size(self) -> int:
        return self.encoder.shape[0]

    @property
    def width(self) -> int:
        return self.encoder.shape[1]

    def encode(self, hidden: Tensor) -> Tensor:
        """The features [tokens, F] of `hidden` [tokens, d]."""
        return self._features(self._normalise(hidden)[0])

    def reconstruct(self, hidden: Tensor) -> Tensor:
        """`hidden` [tokens, d] as the features give it, or for a transcoder the MLP's output."""
        normal, scale, shift = self._normalise(hidden)
        bias, decoder = (self._on(name, hidden.device) for name in ("decoder_bias", "decoder"))
        output = torch.addmm(bias, self._features(normal), decoder) * scale + shift
        return output if self.skip is None else output.addmm_(hidden.float(), self._on("skip", hidden.device))

    def direction(self, feature: int, hidden: Tensor) -> Tensor:
        """What one unit of `feature` adds to the reconstruction: [1, d], or [tokens, d] if normalised."""
        check_feature(feature, self.width)
        # One row is placed, so that an edit does not bring the whole decoder to the device.
        if (key := (feature, hidden.device)) not in self._placed:
            self._placed[key] = self.decoder[feature, None].to(hidden.device)
        row: Tensor = self._placed[key]
        return row * self._normalise(hidden)[1]

    def _features(self, normal: Tensor) -> Tensor:
        bias, encoder = (self._on(name, normal.device) for name in ("encoder_bias", "encoder"))
        features: Tensor = self._on("activation", normal.device)(torch.addmm(bias, normal, encoder))
        return features

    def _normalise(self, hidden: Tensor) -> tuple[Tensor, Tensor | float, Tensor | float]:
        """The encoder's input, and the scale and shift from the decoder's output to the model's units."""
        if hidden.shape[1:] != (self.hidden_size,):
            raise MienError(
                f"The SAE {self.source.name} reads activations [tokens, {self.hidden_size}], "
                f"not {list(hidden.shape)}."
            )
        hidden = hidden.float()
        if self.normalisation == "none":
            return hidden, 1.0, 0.0
        shift: Tensor | float = 0.0
        if self.normalisation == "layer_norm":
            scale, shift = torch.std_mean(hidden, dim=1, keepdim=True)
            normal = (hidden - shift) / (scale + _LAYER_NORM_EPSILON)
        else:
            scale = torch.linalg.vector_norm(hidden, dim=1, keepdim=True) / self.hidden_size**0.5
            scale = scale.masked_fill(scale == 0, 1)
            normal = hidden / scale
        return (normal, scale, shift) if self.site == "residual" else (normal, 1.0, 0.0)

    def _on(self, part: str, device: torch.device) -> Any:
        """That field, copied to `device` once and only when it is used."""
        if (part, device) not in self._placed:
            self._placed[part, device] = getattr(self, part).to(device)
        return self._placed[part, device]

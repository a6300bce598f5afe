"""Turn a hub name, a folder or a loaded transformers model into a `Model`."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mien.engine import anatomy
from mien.engine.hardware import choose_device, choose_dtype
from mien.engine.model import Model
from mien.engine.options import DeviceMap, DType, Hardware, Quantization
from mien.engine.shadow import shadow_of
from mien.engine.source import find_source
from mien.engine.template import ChatTemplate
from mien.errors import MienError


def load(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: str = "auto",
    dtype: DType = "auto",
    device_map: DeviceMap | None = None,
    quantize: Quantization | None = None,
    cuda_graphs: bool = False,
    ray: str | None = None,
    ray_workers: int | None = None,
    revision: str | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> Model:
    """Load a chat model or a PEFT adapter by hub name or folder, or take a loaded model and its tokenizer.

    A loaded model is left as it is, and runs on its own device and in its own dtype.
    `template_options` are passed to the chat template, such as `{"enable_thinking": True}`. The other
    settings are those of `Hardware`.
    """
    hardware = Hardware(
        device=device,
        dtype=dtype,
        device_map=device_map,
        quantize=quantize,
        cuda_graphs=cuda_graphs,
        ray=ray,
        ray_workers=ray_workers,
    )
    if not isinstance(model, str | Path):
        if tokenizer is None:
            raise MienError("A loaded model needs its tokenizer: mien.load(model, tokenizer).")
        if ray is not None:
            raise MienError("Ray's workers load a model themselves, so give its hub name or folder.")
        if (device, dtype, device_map, quantize, revision) != ("auto", "auto", None, None, None):
            raise MienError("A loaded model keeps its device, dtype and revision. Set them when loading it.")
        template = ChatTemplate(tokenizer, template_options or {})
        reopen = partial(shadow_of, anatomy.unwrap(model))
        network = reopen()
        return Model.running(network, template, anatomy.identify(network), reopen, hardware)

    if quantize and not find_spec("bitsandbytes"):
        raise MienError('Quantising needs bitsandbytes. In a clone of Mien, run: pip install ".[quantize]"')
    source = find_source(model, revision, tokenizer, template_options or {}, hardware)
    if ray is not None:
        if not find_spec("ray"):
            raise MienError('Ray is not installed. In a clone of Mien, run: pip install ".[ray]"')
        from mien.engine.cluster.spreading import open_on_cluster

        return open_on_cluster(source, ray)
    chosen = choose_device(device)
    return source.open(chosen, choose_dtype(dtype, chosen))

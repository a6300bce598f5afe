"""A private copy of a model's modules that shares its weights, so that the user's object never changes."""

import copy
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from torch import nn
from transformers import PreTrainedConfig


def shadow_of(network: nn.Module) -> Any:
    """The same modules and tensors in new objects, with their own configs, no hooks, and in eval mode."""
    configs: dict[int, Any] = {}  # One memo for every deep copy keeps a shared config shared.
    clones: dict[nn.Module, nn.Module] = {}
    for module in network.modules():
        clone = clones[module] = copy.copy(module)
        for name, value in vars(module).items():
            if isinstance(value, PreTrainedConfig):
                vars(clone)[name] = copy.deepcopy(value, configs)
            elif isinstance(value, dict | set):
                vars(clone)[name] = type(value)() if "hook" in name else copy.copy(value)
        if hasattr(module, "_hf_hook"):  # accelerate's wrapper of a split model is bound to the original.
            inner, wrapper = MethodType(type(clone).forward, clone), vars(module)["forward"].func
            vars(clone).update(_old_forward=inner, forward=update_wrapper(partial(wrapper, clone), inner))
    for clone in clones.values():
        for name, child in clone._modules.items():
            if child is not None:
                clone._modules[name] = clones[child]
    return clones[network].eval()

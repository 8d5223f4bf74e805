"""A model's modules and tensors, under the names that they have with no wrapper and no mesh."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import nn

from sameseed.errors import InputError

Model: TypeAlias = nn.Module | Sequence[nn.Module]
Weights: TypeAlias = Model | Mapping[str, Any]

# The attributes under which compile, checkpoint and FSDP1 wrappers keep the module that they wrap.
_WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}

# Other wrappers, each with the one child that counts.
_WRAPPERS = {
    "torch.DistributedDataParallel": "module",
    "torch.DataParallel": "module",
    "deepspeed.DeepSpeedEngine": "module",
    "megatron._BaseDataParallel": "module",
    "lightning._FabricModule": "_forward_module",
    "lightning_fabric._FabricModule": "_forward_module",
}


@functools.lru_cache(1 << 10)
def _ancestry(bases: tuple[type, ...]) -> frozenset[str]:
    packages = [(base.__module__.partition(".")[0], base.__name__) for base in bases]
    return frozenset(text for pair in packages for text in (pair[0], ".".join(pair)))


def is_a(value: object, kind: str) -> bool:
    """Whether its class descends from "package.Class", or from any of "package"."""
    return kind in _ancestry(type(value).__mro__)


class Chunks(nn.ModuleList):
    """The stages of a pipeline that one rank holds."""


class StateDict(nn.Module):
    """Its buffers have the dictionary's keys."""

    def __init__(self, state: Mapping[str, object]) -> None:
        super().__init__()
        for key, value in state.items():
            if str(key).rpartition(".")[2] == "_extra_state":
                continue
            if not isinstance(value, torch.Tensor):
                raise InputError(f"{key}: a state dict holds tensors, not {type(value).__name__}")
            name = ".".join(part for part in str(key).split(".") if part not in _WRAPPED)
            if name.endswith("_flat_param"):
                raise InputError(f"{key}: is one rank's part of several tensors; pass the model")
            if self._buffers.setdefault(name, value) is not value:
                raise InputError(f"{name}: the state dict has it both with a wrapper and without")


def as_module(model: Model, names: Sequence[str] = ()) -> nn.Module:
    """`names` are the manifest's. One that was traced inside Megatron's Float16Module says so."""
    if isinstance(model, list | tuple):
        return Chunks(as_module(chunk, names) for chunk in model)
    if not isinstance(model, nn.Module):
        raise InputError(f"model: must be a torch.nn.Module, not {type(model).__name__}")
    inner = model.module if is_a(model, "megatron._BaseDataParallel") else model
    if is_a(inner, "megatron.Float16Module") and not any(n.startswith("module.") for n in names):
        return inner.module
    return model


def module_to_read(weights: Weights, names: Sequence[str] = ()) -> nn.Module:
    """As `as_module`, but a state dict will do."""
    return StateDict(weights) if isinstance(weights, Mapping) else as_module(weights, names)


def numbering(module: nn.Module, key: str) -> list[str] | None:
    """Each rank of Megatron numbers its own layers and experts from 0. These are the model's."""
    items = module._modules[key]
    if not isinstance(items, nn.ModuleList) or not is_a(module, "megatron"):
        return None
    if key == "layers" and all(getattr(layer, "layer_number", None) for layer in items):
        return [str(layer.layer_number - 1) for layer in items]
    if key == "local_experts":
        return [str(module.ep_group.rank() * len(items) + index) for index in range(len(items))]
    return None


def modules_of(
    module: nn.Module, prefix: str = "", numbers: list[str] | None = None
) -> Iterator[tuple[str, nn.Module]]:
    """Every module, with the prefix of its tensors' names."""
    yield prefix, module
    wrapped = [_WRAPPERS[kind] for kind in _ancestry(type(module).__mro__) & _WRAPPERS.keys()]
    for index, (key, child) in enumerate(module._modules.items()):
        if child is not None and key in (wrapped or [key]):
            hidden = wrapped or key in _WRAPPED or isinstance(module, Chunks)
            inner = prefix if hidden else f"{prefix}{numbers[index] if numbers else key}."
            yield from modules_of(child, inner, numbering(module, key))


def own_tensors(module: nn.Module, persistent: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    for key, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and (key not in module._non_persistent_buffers_set) == persistent:
            yield key, tensor


def tensors_of(model: nn.Module, persistent: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    """The parameters and buffers of the state_dict, or else the buffers that it leaves out."""
    for prefix, module in modules_of(model):
        for key, tensor in own_tensors(module, persistent):
            yield prefix + key, tensor

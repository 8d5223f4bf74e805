"""Giving a meta-device model its memory, and taking it from a traced one."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import is_dtensor, local_of, place_of
from sameseed.torch._model import attributes_of, modules_of, own_tensors

Device: TypeAlias = torch.device | str | None

_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


def _default_device(model: nn.Module) -> Device:
    """Sharding leaves some meta tensors plain, though they belong on the mesh's device."""
    for _, module in modules_of(model):
        for _, tensor in own_tensors(module):
            if is_dtensor(tensor):
                return tensor.device_mesh.device_type
    usual = torch.empty(0).device  # PyTorch 2.5's get_default_device can fail once it has been set.
    return "cpu" if usual.type == "meta" else usual


def _dressed_as(tensor: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
    """`memory`, with the class and attributes of `tensor`."""
    if issubclass(type(tensor), nn.Parameter):
        real = torch.Tensor._make_subclass(type(tensor), memory, tensor.requires_grad)
    elif isinstance(tensor, nn.Parameter):  # A DTensor, which only says that it is one.
        real = nn.Parameter(memory, tensor.requires_grad)
    else:
        real = memory.detach()
    real.__dict__.update(tensor.__dict__)
    return real


def _swapped(tensor: torch.Tensor, new: torch.Tensor) -> bool:
    try:
        torch.utils.swap_tensors(tensor, new)
    except RuntimeError:  # Something holds a view of it, or a weak reference.
        return False
    return True


def _replace_in(model: nn.Module, replacements: Mapping[int, torch.Tensor]) -> None:
    for _, module in modules_of(model):
        for held in (module._parameters, module._buffers, vars(module)):
            held.update({k: replacements[id(v)] for k, v in held.items() if id(v) in replacements})


def replace_memory(
    model: nn.Module,
    tensors: Iterable[torch.Tensor],
    device_for: Callable[[torch.Tensor], Device],
    keeps_buffers: bool = True,
) -> None:
    """Gives these tensors new memory, with no values. Those that shared their memory still do.

    Each stays the same object, so that references to it hold, wherever PyTorch allows that. Without
    `keeps_buffers` a buffer does not, since the old one may be shared with another model.
    """
    distinct = {id(tensor): (tensor, place_of(tensor)) for tensor in tensors}
    modules = [module for _, module in modules_of(model)]
    buffers = set() if keeps_buffers else {id(b) for m in modules for b in m._buffers.values()}
    recurrent = [module for module in modules if isinstance(module, nn.RNNBase)]
    for module in recurrent:
        module._flat_weight_refs = []
    memory: dict[object, torch.Tensor] = {}
    replacements = {}
    for tensor, place in distinct.values():
        if place not in memory:
            memory[place] = torch.empty_like(tensor.detach(), device=device_for(tensor))
        new, hooks = _dressed_as(tensor, memory[place]), [getattr(tensor, key) for key in _HOOKS]
        if id(tensor) not in buffers and _swapped(tensor, new):
            new = tensor
        else:
            replacements[id(tensor)] = new
        for key, registered in zip(_HOOKS, hooks, strict=True):
            if registered:
                setattr(new, key, registered)
    if replacements:
        _replace_in(model, replacements)
    for module in recurrent:
        module._init_flat_weights()


def materialize(model: nn.Module, tensors: Iterable[torch.Tensor], device: Device) -> bool:
    """Gives memory to any of these tensors that have none, and to their ties. Says if it did."""
    if device is not None and torch.device(device).type == "meta":
        raise InputError("device: must be one that has memory, not the meta device")
    on_meta = [tensor for tensor in tensors if local_of(tensor).is_meta]
    if not (wanted := set(map(place_of, on_meta))):
        return False
    owned = (own_tensors(m, kept) for _, m in modules_of(model) for kept in (True, False))
    on_meta += [tensor for _, tensor in itertools.chain(*owned) if place_of(tensor) in wanted]
    plain = _default_device(model) if device is None else device

    def device_for(tensor: Any) -> Device:
        return tensor.device_mesh.device_type if device is None and is_dtensor(tensor) else plain

    replace_memory(model, on_meta, device_for)
    return True


def warn_of_strays(model: nn.Module) -> None:
    if strays := [name for name, _, t in attributes_of(model) if t.is_meta and t.grad_fn is None]:
        warnings.warn(
            f"{strays} are neither parameters nor buffers, and stay on the meta device",
            stacklevel=3,
        )

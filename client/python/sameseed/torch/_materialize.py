"""Giving a meta-device model its memory."""

import warnings
from collections.abc import Iterable
from typing import Any, TypeAlias

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import is_dtensor, local_of, place_of
from sameseed.torch._model import modules_of, tensors_of

Device: TypeAlias = torch.device | str | None


def _device_for(tensor: Any, device: Device) -> Any:
    if device is not None:
        return device
    if is_dtensor(tensor):
        return tensor.device_mesh.device_type
    return "cpu" if torch.get_default_device().type == "meta" else torch.get_default_device()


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


def _become(model: nn.Module, tensor: torch.Tensor, real: torch.Tensor) -> None:
    """Keeps the object, so that ties and references to it hold, wherever PyTorch allows that."""
    hooks = {
        key: getattr(tensor, key) for key in ("_backward_hooks", "_post_accumulate_grad_hooks")
    }
    try:
        torch.utils.swap_tensors(tensor, real)
        real = tensor
    except RuntimeError:  # Something holds a view of it, or a weak reference.
        for _, module in modules_of(model):
            for held in (module._parameters, module._buffers):
                held.update({key: real for key, value in held.items() if value is tensor})
    for key, registered in hooks.items():
        if registered:
            setattr(real, key, registered)


def _warn_of_strays(model: nn.Module) -> None:
    strays = [
        prefix + key
        for prefix, module in modules_of(model)
        for key, value in vars(module).items()
        if torch.is_tensor(value) and value.is_meta and value.grad_fn is None
    ]
    if strays:
        warnings.warn(
            f"{strays} are neither parameters nor buffers, and stay on the meta device",
            stacklevel=4,
        )


def materialize(model: nn.Module, tensors: Iterable[torch.Tensor], device: Device) -> bool:
    """Gives memory to any of these tensors that have none, and to their ties. Says if it did."""
    if device is not None and torch.device(device).type == "meta":
        raise InputError("device: must be one that has memory, not the meta device")
    wanted = {place_of(tensor) for tensor in tensors if local_of(tensor).is_meta}
    if not wanted:
        return False
    everything = (*tensors_of(model), *tensors_of(model, persistent=False))
    on_meta = {id(tensor): tensor for _, tensor in everything if place_of(tensor) in wanted}
    recurrent = [module for _, module in modules_of(model) if isinstance(module, nn.RNNBase)]
    for module in recurrent:
        module._flat_weight_refs = []
    places = [place_of(tensor) for tensor in on_meta.values()]
    memory: dict[object, torch.Tensor] = {}
    for place, tensor in zip(places, on_meta.values(), strict=True):
        if place not in memory:
            memory[place] = torch.empty_like(tensor.detach(), device=_device_for(tensor, device))
        _become(model, tensor, _dressed_as(tensor, memory[place]))
    for module in recurrent:
        module._init_flat_weights()
    _warn_of_strays(model)
    return True

"""What every kind of tracing needs to know of PyTorch's operators."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_map

from sameseed.torch._trace.pages import reserve

EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
FILLS = {
    "zeros": 0,
    "zeros_like": 0,
    "new_zeros": 0,
    "zero": 0,
    "ones": 1,
    "ones_like": 1,
    "new_ones": 1,
}
VALUE_FILLS = {
    "full": "fill_value",
    "full_like": "fill_value",
    "new_full": "fill_value",
    "fill": "value",
}
_LISTS = list, tuple
_PLAIN = {int, float, bool, type(None), torch.dtype, torch.device}  # Asking Tensor is slower.
_FROM_A_SIZE = {
    torch.ops.aten.empty.memory_format,
    torch.ops.aten.zeros.default,
    torch.ops.aten.ones.default,
}


@functools.cache
def _signature(func: Any) -> tuple[list[str], list[str]]:
    """The names of an operator's arguments, and of those that it writes to."""
    arguments = func._schema.arguments
    written = [a.name for a in arguments if a.alias_info and a.alias_info.is_write]
    return [a.name for a in arguments], written


def named_arguments(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_signature(func)[0], args, strict=False)) | kwargs


def tensors_in(values: Any) -> list[torch.Tensor]:
    """Those in an operator's arguments or results. Much faster than walking a pytree."""
    found = []
    for value in values if isinstance(values, _LISTS) else (values,):
        if isinstance(value, _LISTS):
            found += tensors_in(value)
        elif type(value) not in _PLAIN and isinstance(value, torch.Tensor):
            found.append(value)
    return found


def written_by(func: Any, named: dict[str, Any]) -> list[torch.Tensor]:
    return tensors_in([named.get(name) for name in _signature(func)[1]])


def results_of(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Tensors of the shapes and dtypes that an operation would return, with no values."""
    if func in _FROM_A_SIZE:  # By far the commonest.
        return reserve(args[0], kwargs.get("dtype") or torch.get_default_dtype())
    args, kwargs = tree_map(
        lambda a: torch.empty_like(a, device="meta") if torch.is_tensor(a) else a, (args, kwargs)
    )
    if any(argument.name == "device" for argument in func._schema.arguments):
        kwargs["device"] = "meta"
    kwargs.pop("pin_memory", None)
    return tree_map(
        lambda r: reserve(r.shape, r.dtype) if torch.is_tensor(r) else r, func(*args, **kwargs)
    )


@functools.cache
def name_of(func: Any) -> str:
    """Without the underscore that marks an operator as working in place."""
    return func.overloadpacket.__name__.removesuffix("_")

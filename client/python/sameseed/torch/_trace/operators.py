"""What every kind of tracing needs to know of PyTorch's operators."""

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
_FROM_A_SIZE = {
    torch.ops.aten.empty.memory_format,
    torch.ops.aten.zeros.default,
    torch.ops.aten.ones.default,
}


def named_arguments(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {
        **{a.name: value for a, value in zip(func._schema.arguments, args, strict=False)},
        **kwargs,
    }


def tensors_in(values: Any) -> list[torch.Tensor]:
    """Those in an operator's arguments or results. Much faster than walking a pytree."""
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in tensors_in(value)]
    return [values] if isinstance(values, torch.Tensor) else []


def written_by(func: Any, named: dict[str, Any]) -> list[torch.Tensor]:
    names = [a.name for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
    return tensors_in([named.get(name) for name in names])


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


def name_of(func: Any) -> str:
    """Without the underscore that marks an operator as working in place."""
    return func.overloadpacket.__name__.removesuffix("_")

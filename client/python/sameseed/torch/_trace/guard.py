"""Catches what does not pass through the dispatcher: ways to a tensor's memory, and devices."""

import traceback
from typing import Any, Protocol

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._python_dispatch import _disable_current_modes

from sameseed.torch._trace.operators import tensors_in

_DIRECT = {"numpy", "tolist", "__array__", "__dlpack__", "apply_", "map_", "map2_"}
_DEVICES = str, torch.device
_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}


class Tracer(Protocol):
    def is_real(self, tensor: torch.Tensor) -> bool: ...

    def require_real(self, tensors: list[torch.Tensor], operation: str) -> None:
        """Gives the tensors their values, or else raises TraceError."""


def _norm_except_dim(v: torch.Tensor, pow: int = 2, dim: int = 0) -> torch.Tensor:
    """PyTorch's own rearranges the tensor first, which would hide whose norms these are."""
    if dim == -1:
        return torch.linalg.vector_norm(v, pow)
    return torch.linalg.vector_norm(v, pow, [a for a in range(v.dim()) if a != dim % v.dim()], True)


def _device_text(value: object) -> str:
    return str(value) if isinstance(value, _DEVICES) else ""


def _is_loading() -> bool:
    """A loader skips init code on purpose, and later runs it for what the checkpoint lacks."""
    return any(frame.f_code.co_name == "from_pretrained" for frame, _ in traceback.walk_stack(None))


def _on_the_cpu(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Init code that finds a tensor on the meta device skips its work, so none may be there."""
    if args and isinstance(args[0], torch.Tensor) and args[0].is_meta:  # It is from outside.
        return args, kwargs
    if "meta" in map(_device_text, (*args, kwargs.get("device"))) and _is_loading():
        return args, kwargs
    if func is torch.Tensor.to:
        args = tuple("cpu" if _device_text(each) else each for each in args)
    if func in _device_constructors() or kwargs.get("device") is not None:
        kwargs = kwargs | {"device": "cpu"}
    return args, kwargs


class Guard(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        args, kwargs = _on_the_cpu(func, args, kwargs or {})
        if name == "__deepcopy__":
            return args[1].setdefault(
                id(args[0]), args[0].detach().clone().requires_grad_(args[0].requires_grad)
            )
        if (
            name == "norm_except_dim"
            and args
            and args[0].dim() > 1
            and not self._tracer.is_real(args[0])
        ):
            func = _norm_except_dim
        if name in _FROM_LISTS:
            listed = tensors_in([value for value in args if isinstance(value, list | tuple)])
            with _disable_current_modes():
                self._tracer.require_real(listed, f"torch.{name}")
        if name in _DIRECT:
            with _disable_current_modes():
                self._tracer.require_real(tensors_in(args), name)
                return func(*args, **kwargs)
        return func(*args, **kwargs)

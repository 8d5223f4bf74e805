"""Catches the ways to a tensor's memory that do not pass through the dispatcher."""

from typing import Any

from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from sameseed.errors import TraceError
from sameseed.torch._recorder import reads_random, tensors_in
from sameseed.torch._storage import Storages

_DIRECT = {"numpy", "tolist", "__array__", "__dlpack__", "apply_", "map_", "map2_"}
_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}


class Guard(TorchFunctionMode):
    def __init__(self, storages: Storages) -> None:
        super().__init__()
        self._storages = storages

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__deepcopy__":
            return args[1].setdefault(
                id(args[0]), args[0].detach().clone().requires_grad_(args[0].requires_grad)
            )
        if name in _FROM_LISTS:
            listed = tensors_in([value for value in args if isinstance(value, list | tuple)])
            with _disable_current_modes():
                if not all(map(self._storages.realize, listed)):
                    raise TraceError(reads_random(f"torch.{name}"))
        if name in _DIRECT:
            with _disable_current_modes():
                if not all(map(self._storages.realize, tensors_in(args))):
                    raise TraceError(reads_random(name))
                return func(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))

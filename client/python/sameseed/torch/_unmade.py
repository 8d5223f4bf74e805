"""A stored tensor that is made only when it is read, and then only as much as a view has of it."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from sameseed._plans import LONG_NAMES, Box
from sameseed._safe_open import TensorSlice

_T = torch.Tensor
_FACTS = {_T.dim, _T.size, _T.numel, _T.element_size, _T.is_floating_point, _T.__len__} | {
    getattr(_T, name).__get__ for name in ("shape", "ndim", "dtype", "device", "requires_grad")
}
_VIEWS = {_T.__getitem__, _T.detach, _T.T.__get__, _T.data.__get__} | {
    getattr(owner, name)
    for owner in (_T, torch)
    for name in (
        "narrow",
        "select",
        "split",
        "chunk",
        "unbind",
        "t",
        "transpose",
        "squeeze",
        "unsqueeze",
    )
}
_COPIES = {_T.clone, torch.cat, torch.stack}


def _is_basic(index: Any) -> bool:
    """Whether indexing by this gives a view."""
    items = index if isinstance(index, tuple) else (index,)
    return all(type(each) in (int, slice, type(...), type(None)) for each in items)


class Unmade(torch.Tensor):
    """Loaders narrow a tensor to their rank's part, and copy that. Anything else makes it first.

    All views of one tensor share `_whole`, where it is kept once anything but a copy has read it,
    so that they see each other's writes as the views of a real tensor would.
    """

    _stored: TensorSlice
    _view: torch.Tensor  # On the meta device, of a tensor with the stored shape.
    _whole: list[torch.Tensor]

    @staticmethod
    def __new__(cls, stored: TensorSlice, view: Any = None, whole: Any = None) -> "Unmade":
        if view is None:
            dtype = getattr(torch, LONG_NAMES[stored._task.dtype])
            view = torch.empty(stored.get_shape(), dtype=dtype, device="meta")
        self = _T._make_wrapper_subclass(cls, view.shape, dtype=view.dtype, device="cpu")
        self._stored, self._view, self._whole = stored, view, [] if whole is None else whole
        return self

    def _box(self) -> tuple[Box, list[int]] | None:
        """What the view has, and the stored axis of each of its own that is longer than 1."""
        shape, view = self._stored.get_shape(), self._view
        strides = torch.empty(shape, device="meta").stride()
        axis_of = {step: axis for axis, step in enumerate(strides) if shape[axis] > 1}
        spans = [
            (step, size) for step, size in zip(view.stride(), view.shape, strict=True) if size > 1
        ]
        if not view.numel() or any(step not in axis_of for step, _ in spans):
            return None
        sizes = {axis_of[step]: size for step, size in spans}
        starts = [view.storage_offset() // step % n for step, n in zip(strides, shape, strict=True)]
        box = [(start, start + sizes.get(axis, 1)) for axis, start in enumerate(starts)]
        is_inside = all(end <= size for (_, end), size in zip(box, shape, strict=True))
        return (box, list(sizes)) if is_inside and len(sizes) == len(spans) else None

    def _kept(self) -> torch.Tensor:
        if not self._whole:
            self._whole.append(self._stored[...])
        view = self._view
        return self._whole[0].as_strided(view.shape, view.stride(), view.storage_offset())

    def _copied(self) -> torch.Tensor:
        if self._whole or (found := self._box()) is None:
            return self._kept()
        box, axes = found
        made = self._stored[tuple(slice(*ends) for ends in box)]
        return made.permute([*axes, *({*range(len(box))} - {*axes})]).reshape(self._view.shape)

    def _fills(self, target: torch.Tensor) -> bool:
        """Makes the view in the target's own memory, if that has its dtype and order."""
        found = None if self._whole else self._box()
        is_alike = (target.shape, target.dtype) == (self._view.shape, self._view.dtype)
        if not (found and is_alike and type(target) is _T and not target.is_meta):
            return False
        box, axes = found
        sizes = [end - begin for begin, end in box]
        is_direct = axes == sorted(axes) and target.is_contiguous()
        return is_direct and self._stored._fill(box, target.view(sizes))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        first: Any = args[0] if args else None
        kwargs = kwargs or {}
        if func in _FACTS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        if func is _T.copy_ and isinstance(args[1], cls) and not isinstance(first, cls):
            return first if args[1]._fills(first) else first.copy_(args[1]._copied())
        if (
            isinstance(first, cls)
            and func in _VIEWS
            and (func is not _T.__getitem__ or _is_basic(args[1]))
        ):
            views = func(first._view, *args[1:], **kwargs)
            return tree_map_only(_T, lambda view: cls(first._stored, view, first._whole), views)
        if func is _T.to and isinstance(first, cls):
            sample = torch.empty(0, dtype=first._view.dtype, device="cpu")
            if sample.to(*tree_map_only(cls, cls._kept, args[1:]), **kwargs) is sample:
                return first
        if func in _COPIES:
            args, kwargs = tree_map_only(cls, cls._copied, (args, kwargs))
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, cls._kept, (args, kwargs or {}))
        return func(*args, **kwargs)

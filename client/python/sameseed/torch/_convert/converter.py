"""Runs a checkpoint converter on tensors that have no values, and records where elements go."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sameseed._tracing.parts import progressions
from sameseed.errors import TraceError
from sameseed.torch._convert.moves import (
    Full,
    Move,
    Named,
    Node,
    along,
    joined,
    moved,
    replaced,
    reshaped,
    taken,
    written,
)
from sameseed.torch._trace.operators import (
    EMPTY,
    FILLS,
    VALUE_FILLS,
    name_of,
    named_arguments,
    results_of,
    tensors_in,
    written_by,
)
from sameseed.torch._trace.pages import reserve

_RESHAPES = {
    "view",
    "_unsafe_view",
    "_reshape_alias",
    "reshape",
    "squeeze",
    "unsqueeze",
    "alias",
    "detach",
    "lift_fresh",
}
_ROUNDED_ALIKE = (torch.bfloat16, torch.float16, torch.float64)


@dataclass
class _Root:
    """A tensor that is no view. It is real if it has no node."""

    tensor: torch.Tensor
    node: Node | None


def _place(tensor: torch.Tensor) -> tuple[Any, ...]:
    """The same for each object that PyTorch makes for one view."""
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _refusal(operation: str) -> TraceError:
    return TraceError(
        f"the converter uses {operation}, but a layout can only reshape, permute, slice, join, "
        "repeat and pad; leave that out of the converter, and do it after init_ and check"
    )


def _view_moves(
    op: str, named: dict[str, Any], shape: torch.Size, results: list[torch.Tensor]
) -> list[list[Move]] | None:
    """For each result of a view operator, how it is made from a tensor of this shape."""
    rank = max(len(shape), 1)
    axis = named.get("dim", 0) % rank if isinstance(named.get("dim", 0), int) else 0
    same_size = all(result.numel() == shape.numel() for result in results)
    if op == "expand" or (op in _RESHAPES and same_size):
        return [[Move("expand" if op == "expand" else "reshape", tuple(results[0].shape))]]
    if op in ("t", "transpose", "permute"):
        a, b = named.get("dim0", 0) % rank, named.get("dim1", -1) % rank
        order = named.get("dims") or [{a: b, b: a}.get(each, each) for each in range(len(shape))]
        return [[Move("permute", tuple(each % rank for each in order))]]
    if op == "slice":
        ranges = [range(shape[axis])[named.get("start") : named.get("end") : named.get("step")]]
    elif op in ("select", "unbind"):
        indices = range(shape[axis]) if op == "unbind" else [named["index"] % shape[axis]]
        ranges = [range(index, index + 1) for index in indices]
    elif op in ("split", "split_with_sizes"):
        ends = itertools.accumulate((result.shape[axis] for result in results), initial=0)
        ranges = list(itertools.starmap(range, itertools.pairwise(ends)))
    else:
        return None
    pairs = zip(ranges, results, strict=True)
    return [
        [along(shape, axis, each), Move("reshape", tuple(result.shape))] for each, result in pairs
    ]


def _picked(node: Node, axis: int, indices: Any) -> Node:
    size, axis = node.shape[axis], axis % len(node.shape)
    indices = np.asarray(indices, np.int64).reshape(-1)
    if ((indices < -size) | (indices >= size)).any():
        raise IndexError(f"an index is out of range for an axis of size {size}")
    indices = indices % max(size, 1)
    ranges = [
        range(indices[at], indices[at] + (n - 1) * step + 1, step)
        for at, n, step in progressions(indices, 1)
    ]
    return joined(axis, [taken(node, axis, each) for each in ranges or [range(0)]])


def _repeated(node: Node, counts: Sequence[int]) -> Node:
    pairs = list(zip(counts, (1,) * (len(counts) - len(node.shape)) + node.shape, strict=True))
    node = reshaped(node, [size for _, size in pairs])
    for axis, (count, size) in enumerate(pairs):
        shape = node.shape
        node = moved(
            reshaped(node, replaced(shape, axis, 1, size)),
            Move("expand", replaced(shape, axis, count, size)),
        )
        node = reshaped(node, replaced(shape, axis, count * size))
    return node


def _padded(node: Node, widths: Sequence[int], value: float) -> Node:
    for back, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = len(node.shape) - 1 - back
        first, last = (Full(replaced(node.shape, axis, max(n, 0)), value) for n in (before, after))
        kept = range(max(-before, 0), node.shape[axis] + min(after, 0))
        node = joined(axis, [first, taken(node, axis, kept), last])
    return node


class ConverterRecorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._roots: dict[int, _Root] = {}  # By storage.
        self._views: dict[tuple[Any, ...], tuple[Move, ...]] = {}  # How each is made from its root.

    def given(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        tensor = reserve(shape, dtype)
        self._root(tensor).node = Named(tuple(shape), name)
        return tensor

    def _root(self, tensor: torch.Tensor) -> _Root:
        place = _place(tensor)
        if place[0] not in self._roots:
            self._roots[place[0]] = _Root(tensor.as_strided(tensor.shape, tensor.stride()), None)
            self._views[place] = ()
        return self._roots[place[0]]

    def _view(self, tensor: torch.Tensor) -> tuple[Move, ...]:
        if (view := self._views.get(_place(tensor))) is None:
            raise _refusal("a view that it has made with as_strided, diagonal or the like")
        return view

    def is_real(self, tensor: torch.Tensor) -> bool:
        """Whether it owes nothing to the manifest's tensors."""
        return isinstance(self._root(tensor).node, Full | None)

    def require_real(self, tensors: list[torch.Tensor], operation: str) -> None:
        if not all(map(self.is_real, tensors)):
            raise _refusal(operation)
        for root in map(self._root, tensors):
            if isinstance(root.node, Full):
                root.tensor.fill_(root.node.value or 0)
            root.node = None

    def node_of(self, tensor: torch.Tensor) -> Node:
        node = self._root(tensor).node
        if node is None:
            values = tensor.flatten()
            if not bool((values == values[:1]).all()):
                raise _refusal("values of its own that are not all the same")
            return Full(tuple(tensor.shape), values[0].item() if len(values) else 0)
        for move in self._view(tensor):
            node = moved(node, move)
        return node

    def _write(self, tensor: torch.Tensor, value: Node) -> None:
        root = self._root(tensor)
        if any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True)):
            raise _refusal("a write to an expanded tensor")
        view = self._view(tensor)
        whole = tensor.numel() == root.tensor.numel()
        old = Full(tuple(root.tensor.shape), None) if whole else self.node_of(root.tensor)
        root.node = written(old, view, value)

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        op, named = name_of(func), named_arguments(func, args, kwargs)
        if func.is_view or op in _RESHAPES or torch.Tag.inplace_view in func.tags:
            return self._viewed(op, named, lambda: func(*args, **kwargs))
        inputs, targets = tensors_in(list(named.values())), written_by(func, named)
        fill = op in EMPTY or op in FILLS or op in VALUE_FILLS
        if all(map(self.is_real, inputs)) and (targets or not fill):
            self.require_real(inputs, op)
            return func(*args, **kwargs)
        node = self._constant(op, named) if fill else self._made(op, named)
        if node is None or ("out" in named and not named["out"].numel()):
            raise _refusal(op)
        result = targets[0] if targets else results_of(func, args, kwargs)
        for source in [] if fill else inputs:
            # A layout's dtype rounds the f32 values, which is no other cast's result.
            rounds = source.dtype == torch.float32 and result.dtype in _ROUNDED_ALIKE
            if source.dtype != result.dtype and not rounds and not self.is_real(source):
                raise _refusal(f"a cast from {source.dtype} to {result.dtype} (in {op})")
        self._write(result, moved(node, Move("expand", tuple(result.shape))))
        return result

    def _viewed(self, op: str, named: dict[str, Any], run: Any) -> Any:
        tensor = named["self"]
        self._root(tensor)
        shape, dtype, view = tensor.shape, tensor.dtype, self._views.get(_place(tensor))
        result = run()
        results = tensors_in(result)
        moves = _view_moves(op, named, shape, results)
        if moves is not None and view is not None and all(each.dtype == dtype for each in results):
            for each, own in zip(results, moves, strict=True):
                self._views.setdefault(_place(each), (*view, *own))
        else:
            self.require_real([tensor], op if moves is None else f"{op} as another dtype")
        return result

    def _constant(self, op: str, named: dict[str, Any]) -> Node:
        value: Any = named[VALUE_FILLS[op]] if op in VALUE_FILLS else FILLS.get(op)
        if torch.is_tensor(value):
            self.require_real([value], op)
            value = value.item()
        return Full((), value)

    def _indices(self, tensor: torch.Tensor, op: str) -> Any:
        self.require_real([tensor], op)
        return np.flatnonzero(tensor.numpy()) if tensor.dtype == torch.bool else tensor.numpy()

    def _made(self, op: str, named: dict[str, Any]) -> Node | None:
        """The result of an operator that copies elements, unless it does anything else."""
        if op in ("cat", "stack"):
            items = [self.node_of(t) for t in named["tensors"] if op == "stack" or t.shape != (0,)]
            axis = named.get("dim", 0) % (len(items[0].shape) + (op == "stack"))
            if op == "stack":
                items = [reshaped(n, (*n.shape[:axis], 1, *n.shape[axis:])) for n in items]
            return joined(axis, items)
        if op == "copy":
            return self.node_of(named["src"])
        if op not in (
            "clone",
            "_to_copy",
            "repeat",
            "constant_pad_nd",
            "flip",
            "roll",
            "index",
            "index_select",
        ):
            return None
        node = self.node_of(named["self"])
        if op == "repeat":
            return _repeated(node, named["repeats"])
        if op == "constant_pad_nd":
            return _padded(node, named["pad"], named.get("value", 0))
        if op == "index_select":
            return _picked(node, named["dim"], self._indices(named["index"], op))
        if op == "index":
            *whole, index = named["indices"]
            plain = all(each is None for each in whole) and index is not None and index.dim() == 1
            return _picked(node, len(whole), self._indices(index, op)) if plain else None
        if op == "roll" and not named.get("dims"):
            return None
        for turn, axis in enumerate(named.get("dims", ())):
            order = np.arange(node.shape[axis])
            node = _picked(
                node, axis, np.roll(order, named["shifts"][turn]) if op == "roll" else order[::-1]
            )
        return node

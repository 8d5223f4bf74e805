"""JAX's primitives that only move elements about, on arrays that are known by their formulas."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sameseed._tracing.formula import Constant
from sameseed._tracing.patches import on_targets, overlaid, row_major, through, view_map
from sameseed.jax._values import Recorded, Value, recorded

Shape = tuple[int, ...]


def _view(value: Value, shape: Shape, strides: Sequence[int], start: int = 0) -> Recorded:
    patches = recorded(value).patches
    return Recorded(shape, through(patches, view_map(start, shape, strides)) if all(shape) else [])


def _start(corner: Sequence[int], shape: Shape) -> int:
    return sum(int(index) * step for index, step in zip(corner, row_major(shape), strict=True))


def broadcast(value: Value, shape: Shape, axes: Sequence[int] | None = None) -> Recorded:
    own = recorded(value)
    if own.shape == shape and list(axes or []) == sorted(axes or []):
        return own
    strides = [0] * len(shape)
    for axis, size, step in zip(
        axes or itertools.count(), own.shape, row_major(own.shape), strict=False
    ):
        strides[axis] = step if size > 1 else 0
    return _view(own, shape, strides)


def window(value: Value, corner: Sequence[int], sizes: Shape) -> Recorded:
    own = recorded(value)
    return _view(own, sizes, row_major(own.shape), _start(corner, own.shape))


def _updated(value: Value, update: Value, corner: Sequence[int], sizes: Shape) -> Recorded:
    shape, patches = recorded(value)
    if not all(sizes):
        return Recorded(shape, patches)
    place = view_map(_start(corner, shape), sizes, row_major(shape)).inverse()
    return Recorded(shape, overlaid(patches, recorded(update).patches, place))


def joined(values: Sequence[Value], shape: Shape, axis: int) -> Recorded:
    """Concatenated along an axis, or stacked along it if they do not have it."""
    patches, start = [], 0
    for own in map(recorded, values):
        sizes = (
            own.shape if len(own.shape) == len(shape) else (*shape[:axis], 1, *shape[axis + 1 :])
        )
        if own.patches:
            patches += through(own.patches, view_map(start, sizes, row_major(shape)).inverse())
        start += sizes[axis] * math.prod(shape[axis + 1 :])
    return Recorded(shape, patches)


def _clamped(starts: Sequence[Value], sizes: Shape, shape: Shape) -> list[int] | None:
    if not all(isinstance(start, np.ndarray) for start in starts):
        return None
    room = np.subtract(shape, sizes)
    return [int(index) for index in np.clip(np.array(starts, np.int64), 0, room)]


def _transpose(values: Sequence[Value], shapes: list[Shape], params: Any) -> list[Recorded]:
    steps = row_major(recorded(values[0]).shape)
    return [_view(values[0], shapes[0], [steps[axis] for axis in params["permutation"]])]


def _slice(values: Sequence[Value], shapes: list[Shape], params: Any) -> list[Recorded]:
    own = recorded(values[0])
    strides = np.multiply(row_major(own.shape), params["strides"] or 1).tolist()
    return [_view(own, shapes[0], strides, _start(params["start_indices"], own.shape))]


def _split(values: Sequence[Value], shapes: list[Shape], params: Any) -> list[Recorded]:
    axis = np.eye(len(shapes[0]), dtype=np.int64)[params["axis"]]
    starts = itertools.accumulate(params["sizes"], initial=0)
    return [window(values[0], axis * start, s) for s, start in zip(shapes, starts, strict=False)]


def _dynamic_slice(values: Sequence[Value], shapes: list[Shape], _: Any) -> list[Recorded]:
    corner = _clamped(values[1:], shapes[0], recorded(values[0]).shape)
    return [] if corner is None else [window(values[0], corner, shapes[0])]


def _dynamic_update(values: Sequence[Value], shapes: list[Shape], _: Any) -> list[Recorded]:
    sizes = recorded(values[1]).shape
    corner = _clamped(values[2:], sizes, shapes[0])
    return [] if corner is None else [_updated(values[0], values[1], corner, sizes)]


def _scatter(values: Sequence[Value], shapes: list[Shape], params: Any) -> list[Recorded]:
    """Of one block within bounds, as `.at[2:4, 0].set` makes."""
    (operand, index, update), numbers = values, params["dimension_numbers"]
    if not isinstance(index, np.ndarray) or index.ndim != 1:
        return []
    given = iter(recorded(update).shape)
    axes = range(len(shapes[0]))
    sizes = tuple(1 if axis in numbers.inserted_window_dims else next(given) for axis in axes)
    corner = np.zeros(len(axes), np.int64)
    corner[list(numbers.scatter_dims_to_operand_dims)] = index
    fits = (corner >= 0).all() and (corner + sizes <= shapes[0]).all()
    return [_updated(operand, update, corner.tolist(), sizes)] if fits else []


def _pad(values: Sequence[Value], shapes: list[Shape], params: Any) -> list[Recorded]:
    widths = params["padding_config"]
    if any(low < 0 or high < 0 or between for low, high, between in widths):
        return []
    padding, corner = broadcast(values[1], shapes[0]), [low for low, _, _ in widths]
    return [_updated(padding, values[0], corner, recorded(values[0]).shape)]


def _select(values: Sequence[Value], shapes: list[Shape], _: Any) -> list[Recorded]:
    which, *cases = values
    patches = []
    for place in broadcast(recorded(which, as_constants=True), shapes[0]).patches:
        if not isinstance(place.formula, Constant):
            return []
        patches += through(recorded(cases[int(place.formula.value)]).patches, on_targets(place.map))
    return [Recorded(shapes[0], patches)]


def _reshape(values: Sequence[Value], shapes: list[Shape], params: Any) -> list[Recorded]:
    transposes = params.get("dimensions") is not None and "new_sizes" in params
    return [] if transposes else [Recorded(shapes[0], recorded(values[0]).patches)]


# Each takes the operands, the results' shapes and the parameters. It gives nothing if it cannot
# follow them.
MOVES: dict[str, Callable[[Sequence[Value], list[Shape], Any], list[Recorded]]] = {
    "broadcast_in_dim": lambda v, s, p: [broadcast(v[0], s[0], p["broadcast_dimensions"])],
    "concatenate": lambda v, s, p: [joined(v, s[0], p["dimension"])],
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "pad": _pad,
    "reshape": _reshape,
    "scatter": _scatter,
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "squeeze": _reshape,
    "stack": lambda v, s, p: [joined(v, s[0], p["axis"])],
    "transpose": _transpose,
}

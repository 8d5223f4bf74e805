"""From Python's arguments to the engine's plans and boxes."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypedDict

import numpy as np

from sameseed import _core
from sameseed.errors import InputError

Box: TypeAlias = Sequence[tuple[int, int]]
Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex] | str
Slice: TypeAlias = str | slice | Iterable[slice]

LONG_NAMES = {name: long_name for name, long_name, _ in _core.dtypes()}


class Options(TypedDict, total=False):
    """A tensor's rarer settings, which mean what they do in a manifest."""

    stream: int
    offset: int
    then: str | Sequence[str]
    zero_rows: Sequence[int]


def number(name: str, value: Any) -> str:
    """An integer as text, whose range the engine checks."""
    try:
        return value if isinstance(value, str) else str(operator.index(value))
    except TypeError:
        raise InputError(f"{name}: must be an integer, not {value!r}") from None


def dtype_name(dtype: Any) -> str | None:
    """Takes a name, or a dtype of NumPy, JAX or PyTorch."""
    if dtype is None or isinstance(dtype, str):
        return dtype
    try:
        return np.dtype(dtype).name
    except TypeError:
        return str(dtype)


def make_plan(
    init: str,
    shape: Shape,
    seed: int,
    name: str,
    dtype: Any,
    scaling: str | None,
    options: Options,
) -> _core.Plan:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if not isinstance(init, str):
        raise InputError(f"init: must be text, such as 'normal(std=0.02)', not {init!r}")
    if not isinstance(name, str) or name.encode(errors="replace").decode() != name:
        raise InputError(f"name: must be text that UTF-8 can hold, not {name!r}")
    if not isinstance(shape, str):
        sizes = shape if isinstance(shape, Iterable) else [shape]
        shape = "".join(number("shape", size) + "," for size in sizes)
    then = options.get("then", ())
    steps = list(then) if isinstance(then, Iterable) and not isinstance(then, str) else [then]
    if not all(isinstance(text, str) for text in (*steps, scaling or "")):
        raise InputError("then and scaling must be text, such as 'exp(x)' and 'dynamic'")
    rows = options.get("zero_rows", ())
    if (
        isinstance(rows, str)
        or not isinstance(rows, Iterable)
        or bool in map(type, rows := [*rows])
    ):
        raise InputError(f"zero_rows: must be a list of indices, not {rows!r}")
    stream = options.get("stream")
    return _core.Plan.create(
        init,
        shape,
        number("seed", seed),
        name,
        dtype_name(dtype),
        scaling,
        None if stream is None else number("stream", stream),
        number("offset", options.get("offset", 0)),
        steps,
        [number("zero_rows", row) for row in rows],
    )


def box_of(plan: _core.Plan, part: Slice | None) -> Box:
    if part is None or isinstance(part, str):
        return plan.box(part or "")
    axes = []
    for axis in part if isinstance(part, Iterable) else [part]:
        if not isinstance(axis, slice) or axis.step not in (None, 1):
            raise InputError(f"slice: each axis must be a slice without a step, not {axis!r}")
        ends = (axis.start, axis.stop)
        axes.append(":".join("" if end is None else number("slice", end) for end in ends))
    return plan.box(",".join(axes))


def sizes_of(box: Box) -> tuple[int, ...]:
    return tuple(end - begin for begin, end in box)


def slabs(box: Box, most: int) -> Iterator[Box]:
    """Cuts a box into boxes of at most `most` elements."""
    sizes = sizes_of(box)
    if math.prod(sizes) <= most:
        yield box
        return
    axis = next(i for i, size in enumerate(sizes) if size > 1)
    step = max(most // math.prod(sizes[axis + 1 :]), 1)
    begin, end = box[axis]
    for first in range(begin, end, step):
        yield from slabs([*box[:axis], (first, min(first + step, end)), *box[axis + 1 :]], most)

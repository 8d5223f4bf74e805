"""From Python's arguments to the engine's plans and boxes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypedDict

from sameseed import _core
from sameseed._arguments import Slice, dtype_name, number, slice_text, text
from sameseed.errors import InputError

Box: TypeAlias = Sequence[tuple[int, int]]
Shape: TypeAlias = SupportsIndex | Iterable[SupportsIndex] | str

LONG_NAMES = dict(_core.dtypes())
STORED_NAMES = {name: name.upper().removesuffix("FN") for name in LONG_NAMES}  # In safetensors.
SHORT_NAMES = {long_name: name for name, long_name in LONG_NAMES.items()}


class Options(TypedDict, total=False):
    """A tensor's rarer settings, which mean what they do in a manifest."""

    stream: int
    offset: int
    then: str | Sequence[str]
    zero_rows: Sequence[int]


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
    if not isinstance(shape, str):
        sizes = shape if isinstance(shape, Iterable) else [shape]
        shape = "".join(number("shape", size) + "," for size in sizes)
    then = options.get("then", ())
    steps = list(then) if isinstance(then, Iterable) and not isinstance(then, str) else [then]
    if not all(isinstance(item, str) for item in (*steps, scaling or "")):
        raise InputError("then and scaling must be text, such as 'exp(x)' and 'dynamic'")
    rows = options.get("zero_rows", ())
    if (
        isinstance(rows, str)
        or not isinstance(rows, Iterable)
        or bool in map(type, rows := [*rows])
    ):
        raise InputError(f"zero_rows: must be a list of indices, not {rows!r}")
    stream = options.get("stream")
    fields = {
        "shape": shape,
        "init": init,
        "seed": number("seed", seed),
        "dtype": dtype_name(dtype),
        "scaling": scaling,
        "stream": None if stream is None else number("stream", stream),
        "offset": number("offset", options.get("offset", 0)),
    }
    lists = [("then", steps), ("zero_rows", [number("zero_rows", row) for row in rows])]
    singles = [(field, [value]) for field, value in fields.items() if value is not None]
    return _core.Plan.create(text("name", name), [*singles, *lists])


def box_of(plan: _core.Plan, given: Slice | None) -> Box:
    return plan.box(slice_text(given))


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

"""Recognizes wrong values that are the right ones of another dtype, cast."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sameseed import _core
from sameseed._arrays import make_arrays, numpy_dtype
from sameseed._engine import engine
from sameseed._plans import sizes_of, slabs
from sameseed.errors import InputError

# Gives some of the values that a rank holds of a task, by their index in its box.
Reader: TypeAlias = Callable[[tuple[slice, ...]], NDArray[np.float64]]

_FLOATS = ("bf16", "f16", "f32", "f64")
_SAMPLE = 1 << 16


def cast_from(task: _core.Task, read: Reader) -> str:
    """Says that this task's values are a cast, or else nothing. Its first values decide."""
    if task.part or task.dtype not in _FLOATS:
        return ""
    box = next(slabs(task.box, _SAMPLE))
    held = read(tuple(slice(size) for size in sizes_of(box)))

    def explains(dtype: str) -> bool:
        try:
            (right,) = make_arrays([task.plan.with_dtype(dtype).stored(box)], engine())
        except InputError:  # The values are beyond that dtype's range.
            return False
        cast = right.astype(np.float64).astype(numpy_dtype(task.dtype))
        return np.array_equal(cast.astype(np.float64), held)

    source = "" if explains(task.dtype) else next(filter(explains, _FLOATS), "")
    return source and (
        f"they are the {source} values, cast to {task.dtype}; check the model before the cast, "
        "or call init_ after it"
    )

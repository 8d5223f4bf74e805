"""What a trace knows of one array: its real values, or else formulas for them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from numpy.typing import NDArray

from sameseed._tracing.formula import Computed, Constant, Patch, Unknown
from sameseed._tracing.patches import patch, row_major, view_map, whole

# Real values that vary along some axes are cut into at most this many constants.
_MOST_CONSTANTS = 1 << 12


class Keys(NamedTuple):
    """Random keys, or their raw words. They are real, so that equal keys can be told."""

    array: Any


class Recorded(NamedTuple):
    shape: tuple[int, ...]
    patches: list[Patch]


# A real array that only repeats along an axis has a stride of 0 there, and so takes no memory.
Value: TypeAlias = NDArray[Any] | Keys | Recorded


def is_key(typed: Any) -> bool:
    return jax.dtypes.issubdtype(typed.dtype, jax.dtypes.prng_key)


def value_of(array: Any) -> Value:
    return Keys(array) if isinstance(array, jax.Array) and is_key(array) else np.asarray(array)


def unknown(shape: Sequence[int], reason: str) -> Recorded:
    return Recorded(tuple(shape), whole(math.prod(shape), Unknown(reason)))


def compact(array: NDArray[Any]) -> NDArray[Any]:
    """With size 1 on each axis along which it only repeats."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """In a dtype of NumPy's own."""
    narrow = jax.dtypes.issubdtype(array.dtype, np.floating) and array.dtype.itemsize < 4
    return array.astype("f4") if narrow else array


def number_of(scalar: Any) -> Any:
    """A float is the shortest one that rounds to it, as 0.02 is for its f32."""
    wide = widened(np.asarray(scalar).reshape(()))
    return float(str(wide[()])) if wide.dtype.kind == "f" else wide.item()


def recorded(value: Value, as_constants: bool = False) -> Recorded:
    """With `as_constants`, real values that differ from place to place get a patch each, if few."""
    if isinstance(value, Recorded):
        return value
    if isinstance(value, Keys):
        return unknown(value.array.shape, "it holds a random key")
    if not value.size:
        return Recorded(value.shape, [])
    small = compact(value)
    for axis in range(small.ndim):
        first = small.take([0], axis)
        small = first if (small == first).all() else small
    if small.size > (_MOST_CONSTANTS if as_constants else 1):
        return Recorded(value.shape, whole(value.size, Computed(widened(value).reshape(-1))))
    steps = row_major(value.shape)
    sizes = [size // count for size, count in zip(value.shape, small.shape, strict=True)]
    return Recorded(
        value.shape,
        [
            patch(
                view_map(int(np.dot(index, steps)), sizes, steps).inverse(), Constant(number_of(x))
            )
            for index, x in np.ndenumerate(small)
        ],
    )

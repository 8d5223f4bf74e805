"""Tensors as NumPy arrays."""

from collections.abc import Sequence
from typing import Any, Unpack, overload

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from sameseed import _core
from sameseed._arguments import Slice
from sameseed._engine import Generator
from sameseed._generators import generator_for
from sameseed._plans import LONG_NAMES, Options, Shape, box_of, make_plan, sizes_of
from sameseed._server import ServerLike


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, LONG_NAMES[name], LONG_NAMES[name]))


def empty_array(task: _core.Task) -> NDArray[Any]:
    return np.empty(sizes_of(task.box), numpy_dtype(task.dtype))


def make_arrays(tasks: Sequence[_core.Task], generator: Generator) -> list[NDArray[Any]]:
    arrays = [empty_array(task) for task in tasks]
    generator.fill(tasks, [array.ctypes.data for array in arrays])
    return arrays


@overload
def tensor(
    init: str,
    shape: Shape,
    *,
    seed: int,
    name: str = "",
    dtype: Any = None,
    scaling: None = None,
    slice: Slice | None = None,
    server: ServerLike | None = None,
    **options: Unpack[Options],
) -> NDArray[Any]: ...


@overload
def tensor(
    init: str,
    shape: Shape,
    *,
    seed: int,
    name: str = "",
    dtype: Any,
    scaling: str,
    slice: Slice | None = None,
    server: ServerLike | None = None,
    **options: Unpack[Options],
) -> tuple[NDArray[Any], ...]: ...


def tensor(
    init: str,
    shape: Shape,
    *,
    seed: int,
    name: str = "",
    dtype: Any = None,
    scaling: str | None = None,
    slice: Slice | None = None,
    server: ServerLike | None = None,
    **options: Unpack[Options],
) -> NDArray[Any] | tuple[NDArray[Any], ...]:
    """Returns a tensor, or a slice of it, as a NumPy array.

    Args:
        init: An initializer, such as "normal(std=0.02)".
        shape: That of the whole tensor.
        seed: From 0 to 2**64 - 1.
        name: Tensors of different names are independent.
        dtype: f32 by default. bf16 and fp8 arrays have the dtypes of ml_dtypes. 4-bit values come
            packed, as uint8 or int32.
        scaling: For 8 and 4 bits. The result is then a tuple: the values, the scales that undo
            it, and for NVFP4 the global scale.
        slice: Such as "0:128,:" or np.s_[:128, :]. It costs only its own size.
        server: Where to generate, if not in this process.
        options: stream, offset, then and zero_rows, as in a manifest.
    """
    plan = make_plan(init, shape, seed, name, dtype, scaling, options)
    with generator_for(server) as generator:
        arrays = make_arrays(plan.tasks(box_of(plan, slice)), generator)
    return arrays[0] if len(arrays) == 1 else tuple(arrays)

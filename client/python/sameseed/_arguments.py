"""From Python's arguments to the text that the library's own parsers take."""

import operator
import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from sameseed.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Slice: TypeAlias = str | slice | Iterable[slice]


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


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
        raise InputError(f"{name}: must be text that UTF-8 can hold, not {value!r}")
    return value


def path_bytes(name: str, path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise InputError(f"{name}: must be a path, not {path!r}")
    return os.fsencode(path)


def slice_text(given: Slice | None) -> str:
    if given is None or isinstance(given, str):
        return given or ""
    axes = []
    for axis in given if isinstance(given, Iterable) else [given]:
        if not isinstance(axis, slice) or axis.step not in (None, 1):
            raise InputError(f"slice: each axis must be a slice without a step, not {axis!r}")
        ends = (axis.start, axis.stop)
        axes.append(":".join("" if end is None else number("slice", end) for end in ends))
    return ",".join(axes)

"""From Python's arguments to the text that the library's own parsers take."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np

from sameseed.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Slice: TypeAlias = str | slice | Iterable[slice]


class Choice(TypedDict, total=False):
    """Which tensors of a model, and with what defaults. Each is as the CLI's flag of that name.

    Attributes:
        seed: Replaces the manifest's default, as do `dtype` and `scaling`.
        only: A glob, or several.
    """

    seed: int | None
    dtype: Any
    scaling: str | None
    only: str | Sequence[str] | None


class SlicedChoice(Choice, total=False):
    """Also a slice of each tensor, or else a shard, as "1/4@0" or as (rank, world[, axis])."""

    slice: Slice | None
    shard: str | tuple[int, int] | tuple[int, int, int] | None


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


def _shard_text(shard: Any) -> str:
    if isinstance(shard, str):
        return shard
    if not isinstance(shard, Sequence) or len(shard) not in (2, 3):
        raise InputError(f"shard: must be (rank, world) or (rank, world, axis), not {shard!r}")
    return "{}/{}@{}".format(*(number("shard", item) for item in (*shard, 0)))


def _globs(only: Any) -> list[str]:
    globs = list(only) if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    if not globs:
        raise InputError("only: is empty; use None for every tensor")
    return [text("only", glob) for glob in globs]


def options_of(choice: Choice, kind: type = Choice) -> list[tuple[str, str]]:
    """`kind` is the TypedDict whose keys are allowed."""
    if unknown := choice.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    spell: dict[str, Callable[[Any], list[str]]] = {
        "seed": lambda seed: [number("seed", seed)],
        "dtype": lambda dtype: [dtype_name(dtype) or ""],
        "scaling": lambda scaling: [text("scaling", scaling)],
        "only": _globs,
        "slice": lambda given: [slice_text(given)],
        "shard": lambda shard: [_shard_text(shard)],
    }
    given = ((name, value) for name, value in choice.items() if value is not None)
    return [(name, item) for name, value in given for item in spell[name](value)]

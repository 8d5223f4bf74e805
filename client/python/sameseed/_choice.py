"""The keywords that choose tensors of a model, and their way to the library's options."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from sameseed import _core
from sameseed._arguments import Slice, dtype_name, number, slice_text, text
from sameseed._layout import Layout, LayoutLike
from sameseed.errors import InputError


class Choice(TypedDict, total=False):
    """Which tensors of a model, and with what defaults. Each is as the CLI's flag of that name.

    Attributes:
        seed: Replaces the manifest's default, as do `dtype` and `scaling`.
        only: A glob, or several. They match the manifest's names.
        layout: A Layout, or its path. A lock takes none.
        trust_lock: Do not hash whole tensors to prove a lock that has no seal.
    """

    seed: int | None
    dtype: Any
    scaling: str | None
    only: str | Sequence[str] | None
    layout: LayoutLike | None
    trust_lock: bool


class SlicedChoice(Choice, total=False):
    """Also a slice of each tensor, or else a shard, as "1/4@0" or as (rank, world[, axis])."""

    slice: Slice | None
    shard: str | tuple[int, int] | tuple[int, int, int] | None


def _shard_text(shard: Any) -> str:
    if isinstance(shard, str):
        return shard
    if not isinstance(shard, Sequence) or len(shard) not in (2, 3):
        raise InputError(f"shard: must be (rank, world) or (rank, world, axis), not {shard!r}")
    return "{}/{}@{}".format(*(number("shard", item) for item in (*shard, 0)))


def globs_of(only: Any) -> list[str]:
    globs = list(only) if isinstance(only, Iterable) and not isinstance(only, str) else [only]
    if not globs:
        raise InputError("only: is empty; use None for every tensor")
    return [text("only", glob) for glob in globs]


def options_of(choice: Choice, kind: type = Choice) -> list[tuple[str, str | _core.Layout]]:
    """`kind` is the TypedDict whose keys are allowed."""
    if unknown := choice.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    spell: dict[str, Callable[[Any], Sequence[str | _core.Layout]]] = {
        "seed": lambda seed: [number("seed", seed)],
        "dtype": lambda dtype: [dtype_name(dtype) or ""],
        "scaling": lambda scaling: [text("scaling", scaling)],
        "only": globs_of,
        "layout": lambda layout: [Layout._given(layout)._parsed],
        "trust_lock": lambda trust: [str(bool(trust))],
        "slice": lambda given: [slice_text(given)],
        "shard": lambda shard: [_shard_text(shard)],
    }
    given = ((name, value) for name, value in choice.items() if value is not None)
    return [(name, item) for name, value in given for item in spell[name](value)]

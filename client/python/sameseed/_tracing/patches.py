"""What a tensor holds, as strided patches that each have one formula."""

import math
from collections.abc import Iterable, Sequence

from sameseed._core import IndexMap
from sameseed._tracing.formula import Formula, Patch, Unknown

TOO_FINE = Unknown("it is cut into too many strided pieces")


def patch(where: IndexMap, formula: Formula) -> Patch:
    return Patch(where, formula, where.target, where.end)


def identity(count: int, start: int = 0) -> IndexMap:
    return IndexMap(start, start, [(count, 1, 1)])


def whole(count: int, formula: Formula) -> list[Patch]:
    return [Patch(identity(count), formula, 0, count)] if count else []


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def view_map(start: int, shape: Sequence[int], strides: Sequence[int]) -> IndexMap:
    """From flat indices to those within a view of them, which is not empty."""
    return IndexMap(start, 0, list(zip(shape, strides, row_major(shape), strict=True)))


def on_targets(where: IndexMap) -> IndexMap:
    """Pairs each of a map's targets with itself."""
    return IndexMap(where.target, where.target, [(n, step, step) for n, _, step in where.axes])


def on_sources(where: IndexMap) -> IndexMap:
    """Pairs each of a map's sources with itself, once."""
    axes = [(n, step, step) for n, step, _ in where.axes if step]
    return IndexMap(where.source, where.source, axes)


def through(patches: Iterable[Patch], second: IndexMap) -> list[Patch]:
    """The patches as the targets of `second` see them."""
    begin, end = second.source, on_sources(second).end
    seen: list[Patch] = []
    for held in [held for held in patches if held.begin < end and begin < held.end]:
        if (cut := held.map.compose(second)) is None:
            return [patch(on_targets(second), TOO_FINE)]
        seen += [patch(where, held.formula) for where in cut[0]]
    return seen


def overlaid(patches: list[Patch], new: list[Patch], place: IndexMap) -> list[Patch]:
    """With `new` written to the targets of `place`."""
    taken, begin, end = on_targets(place), place.target, place.end
    kept = [held for held in patches if held.end <= begin or end <= held.begin]
    for held in [held for held in patches if held.begin < end and begin < held.end]:
        if (cut := held.map.compose(taken)) is None:
            return whole(max(held.end for held in patches), TOO_FINE)
        kept += [patch(where, held.formula) for where in cut[1]] if cut[0] else [held]
    return kept + through(new, place)


def share_sources(a: IndexMap, b: IndexMap) -> bool:
    """Whether two results of on_sources have an index in common, or cannot be shown not to."""
    if a.end <= b.target or b.end <= a.target:
        return False
    cut = a.compose(b)
    return cut is None or bool(cut[0])

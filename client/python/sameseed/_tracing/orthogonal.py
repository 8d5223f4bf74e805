"""Where in a tensor its orthogonal matrices lie, given what is left of each."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sameseed._core import IndexMap
from sameseed._tracing.description import Part
from sameseed._tracing.formula import Draw, Patch, Unknown, describe, step_texts
from sameseed._tracing.patches import on_sources, on_targets, share_sources, view_map

_REARRANGED = Unknown("it holds only part of an orthogonal matrix, or one that is rearranged")


class Matrix(NamedTuple):
    part: Part  # All of it, even where something else has since been written.
    steps: list[Part]  # Those that only some of it has taken.
    is_intact: bool

    def fills(self, shape: Sequence[int]) -> bool:
        """Whether it is what orthogonal makes of the whole tensor, or the transpose of that."""
        (start, sizes, strides), count = (
            (self.part.start, self.part.shape, self.part.strides),
            math.prod(shape),
        )
        views = ((sizes, strides), (sizes[::-1], strides[::-1]))
        return len(shape) > 1 and any(
            s[0] == shape[0] and view_map(start, s, t) == view_map(0, [count], [1])
            for s, t in views
        )


def _place(patches: list[Patch], rows: int, columns: int) -> Part | None:
    steps = {source: target for held in patches for _, source, target in held.map.axes}
    across = steps.get(1, 1)
    down = steps.get(columns, columns * across)
    row, column = divmod(patches[0].map.source, columns)
    start = patches[0].begin - row * down - column * across
    if (
        start < 0
        or not (place := view_map(start, (rows, columns), (down, across)).inverse()).is_nested
    ):
        return None
    if any((on_sources(held.map).compose(place) or [None])[0] != [held.map] for held in patches):
        return None
    return Part(start, (rows, columns), (down, across), None, any_shape=False)


def _matrix(held: list[tuple[Patch, Draw]], count: int) -> Matrix | Unknown:
    first = held[0][1]
    rows, columns = map(int, first.parameters[1:])
    part = _place([each for each, _ in held], rows, columns)
    if part is None or _targets(part).end > count:
        return _REARRANGED
    by_turn = zip(*(draw.steps for _, draw in held), strict=False)
    shared = len(list(itertools.takewhile(lambda steps: len(set(steps)) == 1, by_turn)))
    described = describe(replace(first, steps=first.steps[:shared]))
    if isinstance(described, Unknown):
        return described
    steps = []
    for each, draw in held:
        if isinstance(then := step_texts(draw.steps[shared:]), Unknown):
            return then
        sizes, strides = (tuple(axis[k] for axis in each.map.axes) for k in (0, 2))
        steps += [Part(each.begin, sizes, strides, None, then)] if then else []
    is_intact = sum(each.map.size for each, _ in held) == rows * columns
    return Matrix(replace(part, init=described[0], then=described[1]), steps, is_intact)


def _targets(part: Part) -> IndexMap:
    return on_targets(view_map(part.start, part.shape, part.strides).inverse())


def matrices_in(patches: list[Patch], count: int) -> list[Matrix] | Unknown:
    """In an order that they can be written in, to a tensor of `count` elements."""
    by_draw: dict[int, list[tuple[Patch, Draw]]] = {}
    for held in patches:
        if isinstance(draw := held.formula, Draw) and draw.family == "orthogonal":
            by_draw.setdefault(draw.number, []).append((held, draw))
    matrices = []
    for group in by_draw.values():
        if isinstance(matrix := _matrix(group, count), Unknown):
            return matrix
        matrices.append(matrix)
    damaged = [_targets(matrix.part) for matrix in matrices if not matrix.is_intact]
    if any(itertools.starmap(share_sources, itertools.combinations(damaged, 2))):
        return _REARRANGED
    return sorted(matrices, key=lambda matrix: matrix.is_intact)

"""From a tensor's patches to an initializer and the parts that lie over it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from sameseed import _core
from sameseed._tracing.description import Description, Part
from sameseed._tracing.formula import Constant, Draw, Patch, Unknown, describe
from sameseed._tracing.orthogonal import matrices_in
from sameseed._tracing.patches import TOO_FINE

# Gives the initializer for a patch of constant or computed values.
Fixed: TypeAlias = Callable[[Patch], str | Unknown]


def progressions(starts: Any, extent: int) -> Iterator[tuple[int, int, int]]:
    """Cuts rising numbers into runs with one step of `extent` or more: (index, count, step)."""
    steps = np.diff(starts)
    changes = np.append(np.flatnonzero(np.diff(steps)) + 1, len(steps))
    first = 0
    while first < len(starts):
        if first == len(steps) or steps[first] < extent:
            count, step = 1, extent
        else:
            count, step = (
                changes[np.searchsorted(changes, first, "right")] - first + 1,
                steps[first],
            )
        yield first, int(count), int(step)
        first += int(count)


def _part(held: Patch, fixed: Fixed) -> Part | Unknown:
    formula = held.formula
    shape, strides = (tuple(axis[k] for axis in held.map.axes) for k in (0, 2))
    if isinstance(formula, Unknown):
        return formula
    if isinstance(formula, Draw):
        described = describe(formula)
        return (
            described
            if isinstance(described, Unknown)
            else Part(held.begin, shape, strides, *described)
        )
    init = fixed(held)
    if isinstance(init, Unknown):
        return init
    return Part(
        held.begin, shape, strides, init, (), init.startswith(("zeros", "ones", "constant"))
    )


def _merged(parts: list[Part]) -> list[Part]:
    """Joins parts that do not overlap, and are alike but for evenly spaced starts."""
    starts = defaultdict(list)
    merged = [part for part in parts if not part.any_shape]
    for part in sorted((part for part in parts if part.any_shape), key=lambda part: part.start):
        starts[replace(part, start=0)].append(part.start)
    for part, each in starts.items():
        extent = 1 + sum((n - 1) * step for n, step in zip(part.shape, part.strides, strict=True))
        for first, count, step in progressions(np.array(each), extent):
            axes = zip(
                (count, *part.shape), (step, *part.strides), (step, *part.strides), strict=True
            )
            joined = _core.IndexMap(0, 0, list(axes)).axes
            shape, strides = (tuple(axis[k] for axis in joined) for k in (0, 2))
            merged.append(replace(part, start=each[first], shape=shape, strides=strides))
    return merged


def zero_rows_in(patches: list[Patch], shape: Sequence[int]) -> tuple[list[int], list[Patch]]:
    """The whole rows that are zero, and the other patches."""
    row = math.prod(shape[1:])
    rows: list[int] = []
    others = []
    for held in patches:
        formula = held.formula
        zero = (
            isinstance(formula, Constant) and formula.value == 0 and not np.signbit(formula.value)
        )
        if (
            zero
            and held.map.size == held.end - held.begin
            and not (held.begin % row or held.end % row)
        ):
            rows += range(held.begin // row, held.end // row)
        else:
            others.append(held)
    return sorted(rows), others


def of_parts(patches: list[Patch], shape: Sequence[int], fixed: Fixed) -> Description | Unknown:
    """For patches that hold no norms."""
    if isinstance(matrices := matrices_in(patches, math.prod(shape)), Unknown):
        return matrices
    draws = [held for held in patches if isinstance(held.formula, Draw)]
    zero_rows, others = zero_rows_in(patches, shape) if draws else ([], patches)
    kinds: dict[tuple[str | None, tuple[str, ...]], list[Part]] = defaultdict(list)
    weights: dict[tuple[str | None, tuple[str, ...]], tuple[bool, int]] = {}
    for held in others:
        if isinstance(held.formula, Draw) and held.formula.family == "orthogonal":
            continue
        if isinstance(part := _part(held, fixed), Unknown):
            return part
        kinds[kind := (part.init, part.then)].append(part)
        if part.any_shape:
            weights[kind] = (
                isinstance(held.formula, Draw),
                weights.get(kind, (0, 0))[1] + held.map.size,
            )
    # What lies beneath the parts is the commonest draw, or else constant, unless that would have to
    # show through an orthogonal matrix.
    first = [part for matrix in matrices for part in (matrix.part, *matrix.steps)]
    beneath: tuple[str | None, tuple[str, ...]] = ("zeros", ())
    if matrices and matrices[0].fills(shape):
        beneath = first[0].init, first.pop(0).then
    elif weights and all(matrix.is_intact for matrix in matrices):
        del kinds[beneath := max(weights, key=weights.__getitem__)]
    parts = first + _merged([part for alike in kinds.values() for part in alike])
    if len(parts) > _core.max_parts:
        return TOO_FINE
    fields = Description.of(beneath[0] or "", beneath[1], parts, shape).fields
    return Description(fields | ({"zero_rows": zero_rows} if zero_rows else {}), draws)

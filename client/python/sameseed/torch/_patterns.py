"""Describing real values: as a constant, eye, dirac or a literal, or as parts that are those."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sameseed import _core
from sameseed.torch._description import Description, Part
from sameseed.torch._formula import Computed, Constant, Piece, Unknown
from sameseed.torch._pieces import overlaid, row_major, view_map, whole
from sameseed.torch._storage import is_poisoned, values_of

# Beyond this, a buffer is left for the model to compute, and a weight is searched for structure.
_MOST_LITERAL = 1 << 21
_MOST_IN_MANIFEST = 5_000_000  # Whose text is within a manifest's 64 MiB.
_MOST_IN_MASK = 256  # Parts.

TOO_LONG = Unknown("it is too large for a literal, and has no structure that parts can say")
NOT_FINITE = Unknown("it holds inf or NaN, random values read back, or a part never initialized")


def _texts(values: torch.Tensor) -> list[str]:
    """The shortest numbers that give these values back."""
    if not values.dtype.is_floating_point:
        return [str(int(value)) for value in values.flatten().tolist()]
    return [
        str(value).removesuffix(".0" if value else "") for value in values.flatten().float().numpy()
    ]


def _literal(values: torch.Tensor) -> str:
    texts = _texts(values)
    if len(texts) > 1:
        return f"literal([{', '.join(texts)}])"
    return {"0": "zeros", "0.0": "zeros", "1": "ones"}.get(texts[0], f"constant({texts[0]})")


def _eye_or_dirac(values: torch.Tensor) -> str | None:
    """eye or dirac, if that is what these values are."""
    if not values.dtype.is_floating_point or not 2 <= values.dim() <= 5:
        return None
    ones = int(torch.count_nonzero(values))
    if values.dim() == 2:
        return "eye" if ones == min(values.shape) and bool((values.diagonal() == 1).all()) else None
    centres = values[(..., *(size // 2 for size in values.shape[2:]))]
    groups = int(torch.count_nonzero(centres[:, 0]))
    if groups == 0 or values.shape[0] % groups:
        return None
    diagonals = centres.reshape(groups, -1, values.shape[1]).diagonal(dim1=1, dim2=2)
    return (
        f"dirac(groups={groups})"
        if ones == diagonals.numel() and bool((diagonals == 1).all())
        else None
    )


def initializer_of(values: torch.Tensor, most: int = _MOST_LITERAL) -> str | Unknown:
    """For values that are not empty."""
    if values.dtype.is_floating_point:
        if not bool(values.float().isfinite().all()):
            return NOT_FINITE
    elif is_poisoned(values):
        return Unknown("part of it is never initialized")
    every = values
    while values.dim() and bool((values == values[0]).all()):
        values = values[0]
    if values.dim() and (structured := _eye_or_dirac(every)):
        return structured
    return _literal(values) if values.numel() <= most else TOO_LONG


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


def _runs(
    values: torch.Tensor, by_value: bool, most: int
) -> tuple[Any, list[tuple[Part, Any]]] | None:
    """The commonest value, and parts for the others: each is equal runs, evenly spaced."""
    flat = values.flatten()
    codes = flat.float().view(torch.int32) if flat.is_floating_point() else flat.long()
    changed = codes[1:] != codes[:-1]
    if torch.count_nonzero(changed) > _MOST_LITERAL:
        return None
    starts = np.append(0, changed.nonzero()[:, 0].numpy() + 1)
    lengths = np.diff(starts, append=len(flat))
    _, firsts, kinds = np.unique(codes.numpy()[starts], return_index=True, return_inverse=True)
    commonest = np.bincount(kinds, lengths).argmax()
    groups = defaultdict(list)
    for run in np.flatnonzero(kinds != commonest).tolist():
        groups[int(lengths[run]), kinds[run] if by_value else 0].append(run)
        if len(groups) > most:
            return None
    parts = []
    for (length, _), runs in groups.items():
        for first, count, step in progressions(starts[runs], length):
            at = starts[runs[first : first + count]]
            parts.append((Part(int(at[0]), (length, count), (1, step), None), flat[at]))
            if len(parts) > most:
                return None
    return flat[starts[firsts[commonest]]], parts


def with_structure(values: torch.Tensor) -> Description | Unknown:
    """For finite values that are too many for an ordinary literal."""
    shape, axes = values.shape, range(values.dim())
    repeated = [axis for axis in axes if bool((values == values.narrow(axis, 0, 1)).all())]
    order = [*repeated, *(axis for axis in axes if axis not in repeated)]
    if repeated and isinstance(init := initializer_of(values.permute(order)), str):
        strides = tuple(row_major(shape)[axis] for axis in order)
        part = Part(0, tuple(shape[axis] for axis in order), strides, init, any_shape=False)
        return Description.of("zeros", (), [part])
    found = [
        runs for by_value in (True, False) if (runs := _runs(values, by_value, _core.max_parts))
    ]
    if not found:
        init = initializer_of(values, _MOST_IN_MANIFEST)
        return init if isinstance(init, Unknown) else Description.of(init)
    beneath, others = min(found, key=lambda each: len(each[1]))
    parts = []
    for part, held in others:
        alike = bool((held == held[0]).all())
        parts.append(replace(part, init=_literal(held[0] if alike else held), any_shape=alike))
    return Description.of(_literal(beneath), (), parts, shape)


def as_constants(held: Piece, formula: Computed) -> list[Piece] | None:
    """A whole tensor that is a mask or an identity matrix, as a few constant pieces."""
    values = values_of(held, formula)
    plain = values.dtype not in (torch.float64, torch.complex64, torch.complex128)
    found = _runs(values, True, _MOST_IN_MASK) if plain else None
    if found is None or len({each[0].item() for _, each in found[1]}) > 1:
        return None
    pieces = whole(values.numel(), Constant(found[0].item()))
    for part, each in found[1]:
        place = view_map(part.start, part.shape, part.strides).inverse()
        pieces = overlaid(pieces, whole(math.prod(part.shape), Constant(each[0].item())), place)
    return pieces

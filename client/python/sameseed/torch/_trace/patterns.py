"""Describing a tensor of real values, and finding parts in one that is too long for a literal."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sameseed import _core
from sameseed._tracing.description import Description, Part
from sameseed._tracing.formula import Computed, Constant, Patch, Unknown
from sameseed._tracing.literals import MOST_LITERAL, initializer_for, literal
from sameseed._tracing.parts import progressions
from sameseed._tracing.patches import overlaid, row_major, view_map, whole
from sameseed.torch._trace.storage import is_poisoned, values_of

_MOST_IN_MANIFEST = 5_000_000  # Whose text is within a manifest's 64 MiB.
_MOST_IN_MASK = 256  # Parts.


def _array(values: torch.Tensor) -> Any:
    narrow = values.is_floating_point() and values.dtype.itemsize < 4
    return (values.float() if narrow else values).numpy(force=True)


def _literal(values: torch.Tensor) -> str:
    return literal(_array(values))


def initializer_of(values: torch.Tensor, most: int = MOST_LITERAL) -> str | Unknown:
    """For values that are not empty."""
    if not values.dtype.is_floating_point and is_poisoned(values):
        return Unknown("part of it is never initialized")
    return initializer_for(_array(values), most)


def _runs(
    values: torch.Tensor, by_value: bool, most: int
) -> tuple[Any, list[tuple[Part, Any]]] | None:
    """The commonest value, and parts for the others: each is equal runs, evenly spaced."""
    flat = values.flatten()
    codes = flat.float().view(torch.int32) if flat.is_floating_point() else flat.long()
    changed = codes[1:] != codes[:-1]
    if torch.count_nonzero(changed) > MOST_LITERAL:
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


def as_constants(held: Patch, formula: Computed) -> list[Patch] | None:
    """A whole tensor that is a mask or an identity matrix, as a few constant patches."""
    values = values_of(held, formula)
    plain = values.dtype not in (torch.float64, torch.complex64, torch.complex128)
    found = _runs(values, True, _MOST_IN_MASK) if plain else None
    if found is None or len({each[0].item() for _, each in found[1]}) > 1:
        return None
    patches = whole(values.numel(), Constant(found[0].item()))
    for part, each in found[1]:
        place = view_map(part.start, part.shape, part.strides).inverse()
        patches = overlaid(patches, whole(math.prod(part.shape), Constant(each[0].item())), place)
    return patches

"""From what a trace recorded of one tensor to its fields in a manifest."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from sameseed import _core
from sameseed.torch._description import Description, Part
from sameseed.torch._formula import (
    UNSET,
    Computed,
    Constant,
    Draw,
    Groups,
    Piece,
    Unknown,
    describe,
    folded,
    number_text,
    step_texts,
)
from sameseed.torch._orthogonal import matrices_in
from sameseed.torch._patterns import TOO_LONG, initializer_of, progressions, with_structure
from sameseed.torch._pieces import TOO_FINE, on_targets
from sameseed.torch._storage import MOST_COMPUTED, Storages, values_of

LEFT_TO_COMPUTE = Unknown("it is the model's own arithmetic")


def _part(held: Piece, dtype: torch.dtype) -> Part | Unknown:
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
    if isinstance(formula, Computed):
        init = initializer_of(values_of(held, formula))
    else:
        init = initializer_of(torch.full((), formula.value, dtype=dtype, device="cpu"))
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


def _zero_rows(pieces: list[Piece], shape: Sequence[int]) -> tuple[list[int], list[Piece]]:
    """The whole rows that are zero, and the other pieces."""
    row = math.prod(shape[1:])
    rows: list[int] = []
    others = []
    for held in pieces:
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


def _of_parts(
    pieces: list[Piece], shape: Sequence[int], dtype: torch.dtype
) -> Description | Unknown:
    if isinstance(matrices := matrices_in(pieces, math.prod(shape)), Unknown):
        return matrices
    draws = [held for held in pieces if isinstance(held.formula, Draw)]
    zero_rows, others = _zero_rows(pieces, shape) if draws else ([], pieces)
    kinds: dict[tuple[str | None, tuple[str, ...]], list[Part]] = defaultdict(list)
    weights: dict[tuple[str | None, tuple[str, ...]], tuple[bool, int]] = {}
    for held in others:
        if isinstance(held.formula, Draw) and held.formula.family == "orthogonal":
            continue
        if isinstance(part := _part(held, dtype), Unknown):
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


def _of_norms(
    draw: Draw, groups: Groups, pieces: list[Piece], shape: Sequence[int], dtype: torch.dtype
) -> Description | Unknown:
    inner = _of_pieces(list(groups.pieces), groups.shape, dtype)
    _, parameters, steps = folded(draw)
    if isinstance(inner, Unknown):
        return inner
    if isinstance(then := step_texts(steps), Unknown):
        return then
    zero_rows, others = _zero_rows(pieces, shape)
    in_place = all(held.formula == draw and held.map == on_targets(held.map) for held in others)
    kept = [size for axis, size in enumerate(groups.shape) if axis not in groups.axes and size > 1]
    if "norm" in inner.fields or not in_place or (draw.family == "norm" and zero_rows):
        return Unknown("it rearranges norms, or values scaled by them, or mixes them with others")
    if draw.family == "norm":
        if kept != [size for size in shape if size > 1]:
            return Unknown("it holds only some of the norms of a tensor, or reshapes them")
        norm = {"axes": groups.axes, "of": {"shape": groups.shape, **inner.fields}}
        return Description({"norm": norm} | ({"then": then} if then else {}), inner.draws)
    if (
        then
        or "normalize" in inner.fields
        or tuple(shape) != groups.shape
        or (zero_rows and 0 in groups.axes)
    ):
        return Unknown("it is changed after being scaled to unit norm, by more than a factor")
    if zero_rows:
        inner.fields["zero_rows"] = sorted({*zero_rows, *inner.fields.get("zero_rows", ())})
    scaled = {"axes": groups.axes, "to": number_text(parameters[0])}
    inner.fields["normalize"] = groups.axes if parameters[0] == 1 else scaled
    return inner


def _of_pieces(
    pieces: list[Piece], shape: Sequence[int], dtype: torch.dtype
) -> Description | Unknown:
    unknowns = [held.formula for held in pieces if isinstance(held.formula, Unknown)]
    if unknowns:
        partly = unknowns[0] is UNSET and len(unknowns) < len(pieces)
        return Unknown("part of it is never initialized") if partly else unknowns[0]
    for held in pieces:
        if isinstance(draw := held.formula, Draw) and draw.groups is not None:
            return _of_norms(draw, draw.groups, pieces, shape, dtype)
    return _of_parts(pieces, shape, dtype)


def description_of(
    tensor: torch.Tensor, storages: Storages, is_buffer: bool
) -> Description | Unknown:
    """A buffer whose values do not suit a short literal is LEFT_TO_COMPUTE."""
    if tensor.is_meta:
        return Unknown("it is on the meta device, where init code does nothing")
    if tensor.numel() == 0:
        return Description.of("zeros")
    if not storages.is_real(tensor):
        pieces = storages.read(tensor)
        fixed = all(isinstance(held.formula, Constant | Computed) for held in pieces)
        uniform = len({held.formula for held in pieces}) == 1 and isinstance(
            pieces[0].formula, Constant
        )
        if (
            not fixed
            or uniform
            or not storages.realize(tensor, math.inf if is_buffer else MOST_COMPUTED)
        ):
            described = _of_pieces(pieces, tensor.shape, tensor.dtype)
            return (
                LEFT_TO_COMPUTE
                if fixed and is_buffer and isinstance(described, Unknown)
                else described
            )
    if isinstance(init := initializer_of(tensor), str):
        return Description.of(init)
    if is_buffer:
        return LEFT_TO_COMPUTE
    return with_structure(tensor) if init is TOO_LONG else init

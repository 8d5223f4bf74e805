"""From what a trace recorded of one tensor to its fields in a manifest."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from sameseed._tracing.description import Description
from sameseed._tracing.formula import (
    UNSET,
    Computed,
    Constant,
    Draw,
    Groups,
    Patch,
    Unknown,
    folded,
    number_text,
    step_texts,
)
from sameseed._tracing.literals import TOO_LONG
from sameseed._tracing.parts import of_parts, zero_rows_in
from sameseed._tracing.patches import on_targets
from sameseed.torch._trace.patterns import initializer_of, with_structure
from sameseed.torch._trace.storage import MOST_COMPUTED, Storages, values_of

LEFT_TO_COMPUTE = Unknown("it is the model's own arithmetic")


def _fixed(dtype: torch.dtype, held: Patch) -> str | Unknown:
    formula: Any = held.formula
    if isinstance(formula, Computed):
        return initializer_of(values_of(held, formula))
    return initializer_of(torch.full((), formula.value, dtype=dtype, device="cpu"))


def _of_norms(
    draw: Draw, groups: Groups, patches: list[Patch], shape: Sequence[int], dtype: torch.dtype
) -> Description | Unknown:
    inner = _of_patches(list(groups.patches), groups.shape, dtype)
    _, parameters, steps = folded(draw)
    if isinstance(inner, Unknown):
        return inner
    if isinstance(then := step_texts(steps), Unknown):
        return then
    zero_rows, others = zero_rows_in(patches, shape)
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


def _of_patches(
    patches: list[Patch], shape: Sequence[int], dtype: torch.dtype
) -> Description | Unknown:
    unknowns = [held.formula for held in patches if isinstance(held.formula, Unknown)]
    if unknowns:
        partly = unknowns[0] is UNSET and len(unknowns) < len(patches)
        return Unknown("part of it is never initialized") if partly else unknowns[0]
    for held in patches:
        if isinstance(draw := held.formula, Draw) and draw.groups is not None:
            return _of_norms(draw, draw.groups, patches, shape, dtype)
    return of_parts(patches, shape, partial(_fixed, dtype))


def description_of(
    tensor: torch.Tensor, storages: Storages, is_buffer: bool
) -> Description | Unknown:
    """A buffer whose values do not suit a short literal is LEFT_TO_COMPUTE."""
    if tensor.is_meta:
        return Unknown("it is on the meta device, where init code does nothing")
    if tensor.numel() == 0:
        return Description.of("zeros")
    if not storages.is_real(tensor):
        patches = storages.read(tensor)
        fixed = all(isinstance(held.formula, Constant | Computed) for held in patches)
        uniform = len({held.formula for held in patches}) == 1 and isinstance(
            patches[0].formula, Constant
        )
        if (
            not fixed
            or uniform
            or not storages.realize(tensor, math.inf if is_buffer else MOST_COMPUTED)
        ):
            described = _of_patches(patches, tensor.shape, tensor.dtype)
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

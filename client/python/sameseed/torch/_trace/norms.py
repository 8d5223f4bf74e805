"""Recognizes L2 norms of random values, and the division of those values by them."""

import math
from dataclasses import replace
from typing import Any

import torch

from sameseed._tracing.formula import Constant, Draw, Groups, Patch
from sameseed._tracing.patches import row_major, view_map, whole

# What init code adds to a norm, or clamps it at, only to keep from dividing by zero.
_NEGLIGIBLE = 1e-6


def _unsquared(held: Patch) -> Patch | None:
    formula = held.formula
    if isinstance(formula, Draw) and formula.steps and formula.steps[-1].op == "square":
        return held._replace(formula=replace(formula, steps=formula.steps[:-1]))
    return held if formula == Constant(0) else None


def norms(op: str, named: dict[str, Any], patches: list[Patch], number: int) -> Draw | None:
    """The result of a reduction, if it is an L2 norm or the square of one."""
    if op == "sum":
        roots = [root for held in patches if (root := _unsquared(held))]
        if len(roots) < len(patches):
            return None
        patches = roots
    elif named.get("ord", named.get("p")) not in (None, 2):
        return None
    shape, given = tuple(named["self"].shape), named.get("dim")
    axes = sorted({axis % len(shape) for axis in given or range(len(shape))}) if shape else []
    draw = Draw(number, "norm", (), groups=Groups(shape, tuple(patches), tuple(axes)))
    return draw.then("square", 0, "X * X") if op == "sum" else draw


def normalized(
    op: str, shape: torch.Size, values: list[Patch], factor: list[Patch], number: int
) -> list[Patch] | None:
    """For values that are divided by their own norms, or multiplied by the reciprocals of those."""
    norm = factor[0].formula
    if not isinstance(norm, Draw) or norm.family != "norm" or norm.groups is None:
        return None
    groups = norm.groups
    steps = [s.op for s in norm.steps if s.op not in ("max", "add") or abs(s.operand) > _NEGLIGIBLE]
    if steps not in ([[]] if op == "div" else [["reciprocal"], ["square", "rsqrt"]]):
        return None
    kept = [1 if axis in groups.axes else size for axis, size in enumerate(groups.shape)]
    strides = [step if size > 1 else 0 for size, step in zip(kept, row_major(kept), strict=True)]
    spread = view_map(0, groups.shape, strides)
    if (groups.shape, groups.patches, [spread]) != (shape, tuple(values), [f.map for f in factor]):
        return None
    return whole(math.prod(shape), Draw(number, "normalized", (1.0,), groups=groups))

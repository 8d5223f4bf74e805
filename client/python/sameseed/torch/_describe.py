"""From what a trace recorded of one tensor to its fields in a manifest."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch

from sameseed.torch._formula import UNSET, Constant, Draw, Unknown, describe
from sameseed.torch._storage import Storages, is_poisoned

_MOST_LITERAL = 1 << 21


@dataclass
class Description:
    init: str
    then: list[str] = field(default_factory=list)
    zero_rows: list[int] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)


def _texts(values: torch.Tensor) -> list[str]:
    """The shortest numbers that give these values back."""
    if not values.dtype.is_floating_point:
        return [str(int(value)) for value in values.flatten().tolist()]
    return [
        str(value).removesuffix(".0" if value else "") for value in values.flatten().float().numpy()
    ]


def _constant(value: torch.Tensor) -> Description:
    text = _texts(value)[0]
    return Description({"0": "zeros", "0.0": "zeros", "1": "ones"}.get(text, f"constant({text})"))


def _structured(values: torch.Tensor) -> str | None:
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


def _computed(values: torch.Tensor) -> Description | Unknown:
    if values.dtype.is_floating_point:
        if not bool(values.float().isfinite().all()):
            return Unknown(
                "it holds inf or NaN, random values read back, or a part never initialized"
            )
    elif is_poisoned(values):
        return Unknown("part of it is never initialized")
    whole = values
    while values.dim() and bool((values == values[0]).all()):
        values = values[0]
    if values.dim() == 0:
        return _constant(values)
    if structured := _structured(whole):
        return Description(structured)
    if values.numel() > _MOST_LITERAL:
        return Unknown(f"it would be a literal of {values.numel()} values, over the limit of 2^21")
    return Description(f"literal([{', '.join(_texts(values))}])")


def _is_orthogonal_shape(draw: Draw, shape: torch.Size) -> bool:
    """Whether the QR was of this tensor as a matrix, and its result at most transposed since."""
    matrix = (shape[0], math.prod(shape[1:])) if len(shape) > 1 else ()
    sizes = [draw.parameters[1:], *(size for size in draw.layout if isinstance(size, torch.Size))]
    last = "into" in draw.layout or tuple(sizes[-1]) == matrix
    return last and all(sorted(size) == sorted(matrix) for size in sizes)


def description_of(tensor: torch.Tensor, storages: Storages) -> Description | Unknown:
    if tensor.is_meta:
        return Unknown("it is on the meta device, where init code does nothing")
    if tensor.numel() == 0:
        return Description("zeros")
    if storages.is_real(tensor):
        return _computed(tensor)
    segments = storages.read(tensor)
    formulas = [formula for *_, formula in segments]
    unknowns = [formula for formula in formulas if isinstance(formula, Unknown)]
    if unknowns:
        partly = unknowns[0] is UNSET and len(unknowns) < len(formulas)
        return Unknown("part of it is never initialized") if partly else unknowns[0]
    draws = [formula for formula in formulas if isinstance(formula, Draw)]
    if not draws:
        if isinstance(formulas[0], Constant) and len(set(formulas)) == 1:
            return _computed(torch.full((), formulas[0].value, dtype=tensor.dtype))
        return (
            _computed(tensor) if storages.realize(tensor) else Unknown("it is too large a pattern")
        )

    described = describe(draws[0])
    if isinstance(described, Unknown):
        return described
    if any(describe(draw) != described for draw in draws[1:]):
        return Unknown("its parts have different distributions")
    if draws[0].family == "orthogonal" and (
        len(segments) > 1 or not _is_orthogonal_shape(draws[0], tensor.shape)
    ):
        return Unknown("it is orthogonal in parts, or along other axes")
    zero_rows: list[int] = []
    row = tensor.numel() // tensor.shape[0] if tensor.dim() else 1
    for begin, end, formula in segments:
        if isinstance(formula, Constant):
            if formula.value != 0 or np.signbit(formula.value) or begin % row or end % row:
                return Unknown("part of it is set to a constant, and not as whole rows of zeros")
            zero_rows += range(begin // row, end // row)
    return Description(*described, zero_rows, draws)

"""What an operator makes of values that were never computed."""

import itertools
from dataclasses import replace
from typing import Any

import torch

from sameseed._tracing import elementwise
from sameseed._tracing.formula import Computed, Constant, Draw, Formula, Patch, Unknown
from sameseed._tracing.patches import (
    TOO_FINE,
    identity,
    on_targets,
    patch,
    row_major,
    through,
    view_map,
    whole,
)
from sameseed.torch._trace import norms
from sameseed.torch._trace.patterns import as_constants
from sameseed.torch._trace.storage import Storages

COPIES = {"clone", "_to_copy", "copy"}


def _cast(patches: list[Patch], source: torch.dtype, target: torch.dtype) -> list[Patch] | None:
    widened = source.itemsize < min(target.itemsize, 4)
    cast = []
    for held in patches:
        if isinstance(draw := held.formula, Draw):
            if not target.is_floating_point or (widened and source.itemsize == 1):
                return None
            if widened:  # The same distribution, near enough, but no longer the same values.
                held = held._replace(formula=replace(draw, roundings=(*draw.roundings, source)))
        cast.append(held)
    return cast


# Of draws, and of norms. A draw that init code keeps may meet those of a later trace.
NUMBERS = itertools.count()


class Deriver:
    def __init__(self, storages: Storages) -> None:
        self._storages = storages

    def derive(
        self, func: Any, op: str, named: dict[str, Any], output: torch.Tensor
    ) -> list[Patch] | None:
        """The patches of an operator's one result, unless no manifest can say them."""
        read = self._storages.read
        if op in COPIES:
            source = named.get("src", named["self"]).expand(output.shape)
            return _cast(read(source), source.dtype, output.dtype)
        if op in ("cat", "stack"):
            return self._joined(named["tensors"], named.get("dim", 0), op, output)
        if op in ("linalg_vector_norm", "norm", "sum"):
            norm = norms.norms(op, named, read(named["self"]), next(NUMBERS))
            return whole(output.numel(), norm) if norm else None
        tensors = {k: v for k, v in named.items() if k != "out" and isinstance(v, torch.Tensor)}
        if orthogonal := self._orthogonal_stage(op, list(tensors.values())):
            return whole(output.numel(), orthogonal)
        if op not in elementwise.OPERATORS:
            return None
        operands = {key: read(tensor.expand(output.shape)) for key, tensor in tensors.items()}
        if op in ("div", "mul") and len(operands) == 2 and not named.get("rounding_mode"):
            values, factor = operands.values()
            if scaled := norms.normalized(op, output.shape, values, factor, next(NUMBERS)):
                return scaled
        return self._stepped(func, op, named, operands)

    def qr(self, matrix: torch.Tensor) -> list[Draw] | None:
        """Its two factors, if the matrix is one standard normal draw."""
        draw = self._only_draw(matrix)
        if not draw or matrix.dim() != 2 or (draw.family, draw.parameters) != ("normal", (0, 1)):
            return None
        return [replace(draw, family=f, parameters=(1.0, *matrix.shape)) for f in ("qr.q", "qr.r")]

    def _only_draw(self, tensor: torch.Tensor) -> Draw | None:
        """The draw that fills a tensor, with no step since and no element twice."""
        patches = [] if self._storages.is_real(tensor) else self._storages.read(tensor)
        draw = patches[0].formula if len(patches) == 1 else None
        plain = isinstance(draw, Draw) and not draw.steps and patches[0].map.inverse().is_nested
        return draw if plain and isinstance(draw, Draw) else None

    def _orthogonal_stage(self, op: str, tensors: list[torch.Tensor]) -> Draw | None:
        """Recognizes q * sign(diag(r)), which is how nn.init.orthogonal_ ends."""
        if op not in ("diagonal_copy", "sign", "mul"):
            return None
        draws = [draw for tensor in tensors if (draw := self._only_draw(tensor))]
        families = [draw.family for draw in draws]
        if len(draws) < len(tensors):
            return None
        if (op, families) == ("diagonal_copy", ["qr.r"]):
            return replace(draws[0], family="qr.diagonal")
        if (op, families) == ("sign", ["qr.diagonal"]):
            return replace(draws[0], family="qr.sign")
        if (op, families) == ("sign", ["qr.r"]):  # Of a view of it.
            (held,), columns = self._storages.read(tensors[0]), int(draws[0].parameters[2])
            if held.map == view_map(0, [columns], [columns + 1]):
                return replace(draws[0], family="qr.sign")
        if op == "mul" and families == ["qr.q", "qr.sign"] and draws[0].number == draws[1].number:
            q, sign = tensors
            in_order = self._storages.read(q)[0].map == identity(q.numel())
            if in_order and tuple(q.shape) == draws[0].parameters[1:] and sign.shape == q.shape[1:]:
                return replace(draws[0], family="orthogonal")
        return None

    def _joined(
        self, tensors: list[torch.Tensor], axis: int, op: str, output: torch.Tensor
    ) -> list[Patch]:
        patches: list[Patch] = []
        strides, start = row_major(output.shape), 0
        for tensor in (tensor for tensor in tensors if tensor.numel()):
            shape = tensor.unsqueeze(axis).shape if op == "stack" else tensor.shape
            patches += through(
                self._storages.read(tensor), view_map(start, shape, strides).inverse()
            )
            start += shape[axis] * strides[axis]
        return patches

    def _stepped(
        self, func: Any, op: str, named: dict[str, Any], operands: dict[str, list[Patch]]
    ) -> list[Patch] | None:
        """An elementwise operator, a patch at a time."""
        places: list[dict[str, Patch]] = [{}]
        for key, patches in operands.items():
            if len(patches) == 1 and isinstance(patches[0].formula, Computed):
                patches = as_constants(patches[0], patches[0].formula) or patches
            places = [new for place in places for new in _with_operand(place, key, patches)]
        result = []
        for place in places:
            formula = _formula(func, op, named, place)
            if formula is None:
                return None
            draws = [held for held in place.values() if isinstance(held.formula, Draw)]
            if any(held.map != draws[0].map for held in draws):
                return None
            result.append((draws or list(place.values()))[0]._replace(formula=formula))
        return result


def _with_operand(
    place: dict[str, Patch], key: str, patches: list[Patch]
) -> list[dict[str, Patch]]:
    """Cuts patches of some operands, which all lie at one place, by those of another."""
    if not place:
        return [{key: held} for held in patches]
    if len(patches) == 1 and patches[0].map.size == next(iter(place.values())).map.size:
        return [place | {key: patches[0]}]
    cut = []
    for new in through(patches, on_targets(next(iter(place.values())).map)):
        here = {k: through([held], on_targets(new.map)) for k, held in place.items()}
        cut.append(
            {k: h[0] if len(h) == 1 else patch(new.map, TOO_FINE) for k, h in here.items()}
            | {key: new}
        )
    return cut


def _formula(func: Any, op: str, named: dict[str, Any], place: dict[str, Patch]) -> Formula | None:
    formulas = {key: held.formula for key, held in place.items()}
    if unknown := [formula for formula in formulas.values() if isinstance(formula, Unknown)]:
        return unknown[0]
    constants = {key: f.value for key, f in formulas.items() if isinstance(f, Constant)}
    if len(constants) == len(formulas):
        tensors = {key: named[key].new_full((1,), value) for key, value in constants.items()}
        spare = {"out": named["out"].new_empty(1)} if "out" in named else {}
        arguments = named | tensors | spare
        return Constant(func(arguments.pop("self"), **arguments).item())
    values = [
        constants.get(key, formulas.get(key, value))
        for key, value in named.items()
        if key not in ("alpha", "out")
    ]
    if not all(value is None or isinstance(value, int | float | Draw) for value in values):
        return None
    operands: list[Any] = [float(v) if isinstance(v, int | float) else v for v in values]
    if op == "clamp" and "min" not in named:
        operands.insert(1, None)
    return elementwise.apply(op, operands, {"alpha": named["alpha"]} if "alpha" in named else {})

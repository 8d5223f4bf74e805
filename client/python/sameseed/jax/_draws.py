"""Calls to jax.random as draws, and JAX's elementwise primitives as steps on them."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from sameseed._core import IndexMap
from sameseed._tracing import elementwise
from sameseed._tracing.formula import Constant, Draw, Formula, Patch, Unknown
from sameseed._tracing.patches import on_targets, patch, through
from sameseed.jax._moves import broadcast
from sameseed.jax._values import Keys, Recorded, Value, number_of, recorded, unknown

# How JAX draws these has changed between releases, so it is the calls that are recorded.
_CALL = re.compile(r"_(uniform|normal|truncated_normal|orthogonal) at .*jax/_src/random")

# By PyTorch's names, where those differ.
_NAMES = {"max": "maximum", "min": "minimum", "logistic": "sigmoid", "erf_inv": "erfinv"}
_NAMES |= {"integer_pow": "pow", "square": "pow"}
STEPS = {*_NAMES, *elementwise.OPERATORS, "convert_element_type"}


def drawing_function(jaxpr: Any) -> str | None:
    match = _CALL.match(
        getattr(getattr(jaxpr, "jaxpr", jaxpr).debug_info, "func_src_info", None) or ""
    )
    return match[1] if match else None


def in_order(jaxpr: Any, operands: Sequence[Value]) -> list[Value]:
    """A call's key, lower bound and upper bound. JAX passes keywords in alphabetical order."""
    names = getattr(jaxpr, "jaxpr", jaxpr).debug_info.arg_names or [""] * len(operands)
    is_upper = [bool(re.search("maxval|upper", name or "")) for name in names]
    return [operands[index] for index in sorted(range(len(operands)), key=is_upper.__getitem__)]


def as_scaled_normal(eqn: Any, makers: Mapping[Any, Any]) -> tuple[Any, Any] | None:
    """The variables of the key and the std, if an equation is (sqrt(2) * std) * erf_inv(uniform).

    That is how some releases' initializers spell a normal. `makers` has each variable's equation.
    """

    def made_by(var: Any, name: str) -> Any:
        maker = None if hasattr(var, "val") else makers.get(var)
        return maker if maker is not None and maker.primitive.name == name else None

    if eqn.primitive.name != "mul":
        return None
    scale, inverse = made_by(eqn.invars[0], "mul"), made_by(eqn.invars[1], "erf_inv")
    call = inverse and made_by(inverse.invars[0], "jit")
    if not scale or not call or drawing_function(call.params["jaxpr"]) != "uniform":
        return None
    given = [getattr(var, "val", None) for var in (scale.invars[0], *call.invars[1:])]
    root, minus, zero = np.array([math.sqrt(2), -1, 0], eqn.outvars[0].aval.dtype)
    return (
        (call.invars[0], scale.invars[1]) if given == [root, np.nextafter(minus, zero), 1] else None
    )


class Draws:
    """Equal keys give equal draws, if the distribution, shape and dtype are the same."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def record(self, function: str, operands: Sequence[Value], result: Any) -> Recorded:
        """Under vmap there are several keys, along the result's leading axes."""
        (keys, *bounds), shape = operands, result.shape
        if not isinstance(keys, Keys) or shape[: keys.array.ndim] != keys.array.shape:
            return unknown(shape, f"the key of its {function} is not one that tracing can follow")
        ends = [{p.formula for p in recorded(bound).patches} for bound in bounds]
        numbers = [
            f.value for end in ends for f in end if isinstance(f, Constant) and len(end) == 1
        ]
        if len(numbers) != (
            2 if function in ("uniform", "truncated_normal") else 0
        ) or numbers != sorted(numbers):
            return unknown(shape, f"the bounds of its {function} are not two fixed, rising numbers")
        own = shape[keys.array.ndim :]
        each = own[-2:] if function == "orthogonal" else own
        family, parameters = {
            "uniform": ("uniform", tuple(numbers)),
            "normal": ("normal", (0.0, 1.0)),
            "truncated_normal": ("truncated", (0.0, 1.0, *numbers)),
            "orthogonal": ("orthogonal", (1.0, *each)),
        }[function]
        size = math.prod(each)
        patches: list[Patch] = []
        words = np.asarray(jax.random.key_data(keys.array))
        for key in words.reshape(-1, words.shape[-1]):
            for index in range(math.prod(own) // size if size else 0):
                identity = key.tobytes(), function, own, result.dtype, index
                number = self._numbers.setdefault(identity, len(self._numbers))
                where = IndexMap(0, len(patches) * size, [(size, 1, 1)])
                patches.append(patch(where, Draw(number, family, parameters, number)))
        return Recorded(shape, patches)


def _formula(eqn: Any, formulas: Sequence[Formula], evaluate: Any) -> Formula:
    name, dtype = eqn.primitive.name, eqn.outvars[0].aval.dtype
    failure = Unknown(f"it comes from the operation {name}")
    if found := [formula for formula in formulas if isinstance(formula, Unknown)]:
        return found[0]
    operands = [f.value if isinstance(f, Constant) else f for f in formulas]
    if all(isinstance(formula, Constant) for formula in formulas):
        scalars = [np.array(x, v.aval.dtype) for x, v in zip(operands, eqn.invars, strict=True)]
        return Constant(number_of(evaluate(eqn, scalars)[0]))
    steps = [
        x if isinstance(x, Draw) else float(x)
        for x in operands
        if isinstance(x, Draw | float | int)
    ]
    if len(steps) < len(operands) or not jax.dtypes.issubdtype(dtype, np.floating):
        return failure
    if name == "convert_element_type" and isinstance(draw := steps[0], Draw):
        narrower = dtype.itemsize < eqn.invars[0].aval.dtype.itemsize
        return replace(draw, roundings=(*draw.roundings, dtype)) if narrower else draw
    if name == "clamp":
        steps = [steps[1], steps[0], steps[2]]
    steps += [float(eqn.params.get("y", 2))] if name in ("integer_pow", "square") else []
    return elementwise.apply(_NAMES.get(name, name), steps, {}) or failure


def stepped(eqn: Any, operands: Sequence[Value], evaluate: Any) -> Recorded:
    """The result of one of STEPS. `evaluate` applies an equation to real values."""
    shape = eqn.outvars[0].aval.shape
    first, *others = (broadcast(recorded(v, as_constants=True), shape).patches for v in operands)
    places = [[held] for held in first]
    for patches in others:
        places = [
            [*(cut for held in place for cut in through([held], on_targets(other.map))[:1]), other]
            for place in places
            for other in through(patches, on_targets(place[0].map))
        ]
    results = []
    for place in places:
        draws = [held.map for held in place if isinstance(held.formula, Draw)]
        formula = _formula(eqn, [held.formula for held in place], evaluate)
        targets = on_targets(place[-1].map)
        if len(set(draws)) > 1 or any(on_targets(held.map) != targets for held in place):
            return unknown(shape, f"it comes from the operation {eqn.primitive.name}")
        results.append(patch(draws[0] if draws else targets, formula))
    return Recorded(shape, results)

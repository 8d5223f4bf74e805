"""Elementwise operations on a draw, as steps. They go by PyTorch's names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sameseed._tracing.formula import Draw, compose

_UNARY = {
    "exp": "exp(X)",
    "expm1": "expm1(X)",
    "log": "log(X)",
    "sqrt": "sqrt(X)",
    "rsqrt": "1 / sqrt(X)",
    "reciprocal": "1 / X",
    "abs": "max(X, -X)",
    "relu": "max(X, 0)",
    "sigmoid": "1 / (1 + exp(-X))",
    "erfinv": "erfinv(X)",
    "log1p": "log(1 + X)",
    "log2": "log(X) / log(2)",
    "log10": "log(X) / log(10)",
    "exp2": "exp(X * log(2))",
    "tanh": "2 / (1 + exp(-2 * X)) - 1",
}
_POWERS = {1: "X", 2: "X * X", 3: "X * X * X", 0.5: "sqrt(X)", -1: "1 / X", -0.5: "1 / sqrt(X)"}
_BINARY = {
    "add": "({}) + ({})",
    "sub": "({}) - ({})",
    "mul": "({}) * ({})",
    "div": "({}) / ({})",
    "minimum": "min({}, {})",
    "maximum": "max({}, {})",
}

OPERATORS = {*_UNARY, *_BINARY, "rsub", "neg", "pow", "clamp", "clamp_min", "clamp_max"}

Operand = Draw | float | None


def _times(draw: Draw, factor: float) -> Draw:
    return draw if factor == 1 else draw.then("mul", factor, f"X * {factor!r}")


def _plus(draw: Draw, term: float) -> Draw:
    return draw if term == 0 else draw.then("add", term, f"X + {term!r}")


def _bounded(draw: Draw, low: Operand, high: Operand) -> Draw | None:
    for op, bound in (("max", low), ("min", high)):
        if isinstance(bound, Draw):
            return None
        if bound is not None:
            draw = draw.then(op, bound, f"{op}(X, {bound!r})")
    return draw


def _with_number(op: str, draw: Draw, number: float, number_first: bool) -> Draw | None:
    if op == "sub":
        return _plus(_times(draw, -1.0), number) if number_first else _plus(draw, -number)
    if op == "div" and number_first:
        return draw.then("reciprocal" if number == 1 else "", 0, f"{number!r} / X")
    if op == "div":
        return _times(draw, 1 / number) if number else None
    if op in ("minimum", "maximum"):
        return _bounded(draw, *((None, number) if op == "minimum" else (number, None)))
    return _plus(draw, number) if op == "add" else _times(draw, number)


def _with_itself(op: str, a: Draw, b: Draw) -> Draw | None:
    """Two functions of one draw, element by element, are one more step."""
    if replace(a, steps=()) != replace(b, steps=()):
        return None
    shared = 0
    while shared < min(len(a.steps), len(b.steps)) and a.steps[shared] == b.steps[shared]:
        shared += 1
    if any(step.op == "erfinv" for step in (*a.steps[shared:], *b.steps[shared:])):
        return None
    text = _BINARY[op].format(compose(a.steps[shared:]), compose(b.steps[shared:]))
    return replace(a, steps=a.steps[:shared]).then(
        "square" if op == "mul" and a == b else "", 0, text
    )


def _binary(op: str, a: Operand, b: Operand, alpha: float) -> Draw | None:
    if a is None or b is None:
        return None
    b = _times(b, alpha) if isinstance(b, Draw) else b * alpha
    if isinstance(a, Draw):
        return _with_itself(op, a, b) if isinstance(b, Draw) else _with_number(op, a, b, False)
    return _with_number(op, b, a, True) if isinstance(b, Draw) else None


def apply(op: str, operands: Sequence[Operand], keywords: Mapping[str, Any]) -> Draw | None:
    """The result of an ATen operation, named without a trailing underscore, if it is a step."""
    first, second, third = (*operands, None, None)[:3]
    if keywords.keys() - {"alpha"}:
        return None
    alpha = float(keywords.get("alpha", third if isinstance(third, float) else 1))
    if op == "rsub":
        return _binary("sub", second, first, alpha)
    if op in _BINARY:
        return _binary(op, first, second, alpha)
    if not isinstance(first, Draw):
        return None
    if op == "sqrt" and first.family == "norm" and [s.op for s in first.steps] == ["square"]:
        return replace(first, steps=())
    if op in _UNARY:
        return first.then(op, 0, _UNARY[op])
    if op == "neg":
        return _times(first, -1.0)
    if op == "pow" and isinstance(second, float) and second in _POWERS:
        return first.then("square" if second == 2 else "", 0, _POWERS[second])
    if op in ("clamp", "clamp_min"):
        return _bounded(first, second, third)
    return _bounded(first, None, second) if op == "clamp_max" else None

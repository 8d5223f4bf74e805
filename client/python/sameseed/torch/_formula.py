"""What tracing knows about values that it has not computed, and how a manifest says that."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TypeAlias


@dataclass(frozen=True)
class Unknown:
    """Values that no initializer gives."""

    reason: str


UNSET = Unknown("nothing initializes it")


@dataclass(frozen=True)
class Constant:
    value: float


@dataclass(frozen=True)
class Step:
    """An elementwise operation. `text` is the expression of x; `op` lets some be folded away."""

    op: str
    operand: float
    text: str


@dataclass(frozen=True)
class Draw:
    """Random values, and the steps since. Tensors with one `number` hold the same draw."""

    number: int
    family: str  # "uniform", "normal", "truncated", "orthogonal", or a stage on the way to that.
    parameters: tuple[float, ...]
    span: tuple[int, int]  # Which elements of the draw.
    layout: tuple[object, ...] = ()  # How they have been rearranged, if they have.
    steps: tuple[Step, ...] = ()

    def then(self, op: str, operand: float, text: str) -> "Draw":
        return replace(self, steps=(*self.steps, Step(op, operand, text)))


Formula: TypeAlias = Unknown | Constant | Draw


def compose(steps: tuple[Step, ...]) -> str:
    """Several steps as one expression of x."""
    text = "X"
    for step in steps:
        text = step.text.replace("X", text if text == "X" else f"({text})")
    return text


def _scaled(family: str, p: tuple[float, ...], k: float) -> tuple[float, ...] | None:
    if k == 0 or not math.isfinite(k):
        return None
    if family == "uniform":
        return tuple(sorted((p[0] * k, p[1] * k)))
    if family == "orthogonal":
        return (p[0] * k, *p[1:])
    return (p[0] * k, p[1] * abs(k), *sorted(bound * k for bound in p[2:]))


def _erfinv(y: float) -> float:
    if abs(y) >= 1:
        return math.copysign(math.inf, y)
    return math.copysign(NormalDist(0, math.sqrt(0.5)).inv_cdf((1 - abs(y)) / 2), y)


def _fold(family: str, p: tuple[float, ...], step: Step) -> tuple[str, tuple[float, ...] | None]:
    """The distribution after a step, or None for its parameters if that is not one of ours."""
    c = step.operand
    if step.op == "mul":
        return family, _scaled(family, p, c)
    if step.op == "add" and family != "orthogonal":
        shifted = tuple(value + c for value in p)
        return family, shifted if family == "uniform" else (shifted[0], p[1], *shifted[2:])
    if step.op == "erfinv" and family == "uniform" and -1 <= p[0] <= p[1] <= 1:
        return "truncated", (0.0, math.sqrt(0.5), _erfinv(p[0]), _erfinv(p[1]))
    if step.op in ("max", "min") and family == "truncated":
        # A clamp that moves no values only restates a bound, more exactly than its CDF did.
        index = 2 if step.op == "max" else 3
        normal = NormalDist(p[0], p[1])
        mass = normal.cdf(p[3]) - normal.cdf(p[2])
        if abs(normal.cdf(c) - normal.cdf(p[index])) <= 1e-9 * mass:
            return family, (*p[:index], c, *p[index + 1 :])
    return family, None


def number_text(value: float) -> str:
    """Twelve digits are far more than f32 holds, and hide the noise of folding in f64."""
    return "0" if value == 0 else f"{value:.12g}"


def _folded(draw: Draw) -> tuple[str, tuple[float, ...], tuple[Step, ...]]:
    """The distribution after as many steps as keep it one of ours, and the steps that are left."""
    family, parameters = draw.family, draw.parameters
    for done, step in enumerate(draw.steps):
        folded_family, folded = _fold(family, parameters, step)
        if folded is None:
            return family, parameters, draw.steps[done:]
        family, parameters = folded_family, folded
    return family, parameters, ()


def is_mirrored(draw: Draw) -> bool:
    """Whether its description loses a change of sign, which matters only beside a copy of it."""
    folded = draw.steps[: len(draw.steps) - len(_folded(draw)[2])]
    flips = sum(step.op == "mul" and step.operand < 0 for step in folded)
    return draw.family != "orthogonal" and flips % 2 == 1


def describe(draw: Draw) -> tuple[str, list[str]] | Unknown:
    """The initializer and the `then` steps for a draw."""
    if draw.family.startswith("qr"):
        return Unknown("it comes from linalg.qr, but not as nn.init.orthogonal_ does")
    family, parameters, steps = _folded(draw)
    if any(step.op == "erfinv" for step in steps):
        return Unknown("it comes from erfinv of something other than a uniform")
    names = {
        "uniform": ("uniform", "low", "high"),
        "normal": ("normal", "mean", "std"),
        "truncated": ("truncated_normal", "mean", "std", "low", "high"),
        "orthogonal": ("orthogonal", "gain"),
    }[family]
    arguments = [
        f"{name}={number_text(value)}"
        for name, value in zip(names[1:], parameters, strict=False)
        if (name, value) != ("mean", 0)
    ]
    return f"{names[0]}({', '.join(arguments)})", [step.text.replace("X", "x") for step in steps]

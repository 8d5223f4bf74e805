"""What tracing knows about values that it has not computed, and how a manifest says that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any, NamedTuple, TypeAlias

from sameseed._core import IndexMap


@dataclass(frozen=True)
class Unknown:
    """Values that no initializer gives."""

    reason: str


_WITH_GAIN = ("orthogonal", "normalized")  # Their first parameter is a factor, of either sign.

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


@dataclass(frozen=True, eq=False)
class Computed:
    """Real values that lie among random ones, as a flat tensor."""

    values: Any


@dataclass(frozen=True)
class Groups:
    """A tensor as it was when its norms were taken, and the axes that they were taken along."""

    shape: tuple[int, ...]
    patches: "tuple[Patch, ...]"
    axes: tuple[int, ...]


class Fans(NamedTuple):
    """The shape that a draw's parameters were worked out from, and those of any other shape."""

    shape: Sequence[int]
    parameters: Callable[[Sequence[int]], tuple[float, float]]


@dataclass(frozen=True)
class Draw:
    """Random values, and the steps since. Tensors with one `number` hold the same draw."""

    number: int
    # "uniform", "normal", "truncated", "orthogonal" or a stage on the way to that; or else "norm"
    # or "normalized", which are of `groups`.
    family: str
    parameters: tuple[float, ...]
    first_alike: int = -1  # Shared by the draws that PyTorch would make equal, by equal seeds.
    roundings: tuple[object, ...] = ()  # The narrower dtypes that it has passed through.
    steps: tuple[Step, ...] = ()
    groups: Groups | None = None
    fans: Fans | None = field(default=None, compare=False)
    size: int = field(default=0, compare=False)  # How many values were drawn.

    def then(self, op: str, operand: float, text: str) -> "Draw":
        return replace(self, steps=(*self.steps, Step(op, operand, text)))


Formula: TypeAlias = Unknown | Constant | Computed | Draw


class Patch(NamedTuple):
    """Its map leads from the formula's own elements to a tensor's, which lie in [begin, end)."""

    map: IndexMap
    formula: Formula
    begin: int
    end: int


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
    if family in _WITH_GAIN:
        return (p[0] * k, *p[1:])
    return (p[0] * k, p[1] * abs(k), *sorted(bound * k for bound in p[2:]))


def _erfinv(y: float) -> float:
    if abs(y) >= 1:
        return math.copysign(math.inf, y)
    return math.copysign(NormalDist(0, math.sqrt(0.5)).inv_cdf((1 - abs(y)) / 2), y)


def _fold(family: str, p: tuple[float, ...], step: Step) -> tuple[str, tuple[float, ...] | None]:
    """The distribution after a step, or None for its parameters if that is not one of ours."""
    c = step.operand
    if family == "norm":
        return family, None
    if step.op == "mul":
        return family, _scaled(family, p, c)
    if step.op == "add" and family not in _WITH_GAIN:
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


def folded(draw: Draw) -> tuple[str, tuple[float, ...], tuple[Step, ...]]:
    """The distribution after as many steps as keep it one of ours, and the steps that are left."""
    family, parameters = draw.family, draw.parameters
    for done, step in enumerate(draw.steps):
        next_family, next_parameters = _fold(family, parameters, step)
        if next_parameters is None:
            return family, parameters, draw.steps[done:]
        family, parameters = next_family, next_parameters
    return family, parameters, ()


def is_mirrored(draw: Draw) -> bool:
    """Whether its description loses a change of sign, which matters only beside a copy of it."""
    absorbed = draw.steps[: len(draw.steps) - len(folded(draw)[2])]
    flips = sum(step.op == "mul" and step.operand < 0 for step in absorbed)
    return draw.family not in _WITH_GAIN and flips % 2 == 1


def step_texts(steps: tuple[Step, ...]) -> tuple[str, ...] | Unknown:
    if any(step.op == "erfinv" for step in steps):
        return Unknown("it comes from erfinv of something other than a uniform")
    return tuple(step.text.replace("X", "x") for step in steps)


def describe(draw: Draw) -> tuple[str, tuple[str, ...]] | Unknown:
    """The initializer and the `then` steps for a draw."""
    if draw.family.startswith("qr"):
        return Unknown("it comes from linalg.qr, but not as nn.init.orthogonal_ does")
    family, parameters, steps = folded(draw)
    if draw.groups is not None:
        return Unknown("it mixes norms, or values scaled by them, with others")
    if isinstance(then := step_texts(steps), Unknown):
        return then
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
    return f"{names[0]}({', '.join(arguments)})", then

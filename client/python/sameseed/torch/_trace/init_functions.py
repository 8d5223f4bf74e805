"""What a call to each well-known init function means in a trace.

Libraries rewrite these functions: PyTorch's truncated normal became a rejection sampler in 2.12.
So a trace runs the definitions here instead, whose operators and order of arithmetic are frozen.
Changing one changes users' digests. Parameters have the libraries' names.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sameseed._tracing.formula import Fans
from sameseed.torch._trace.recorder import current_recorder

_GAINS = {
    **dict.fromkeys(("linear", "sigmoid"), 1),
    **{f"conv{kind}{rank}d": 1 for kind in ("", "_transpose") for rank in (1, 2, 3)},
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def _gain(nonlinearity: str, param: float | None) -> float:
    if nonlinearity in _GAINS:
        return _GAINS[nonlinearity]
    slope = 0.01 if param is None else param
    if (
        nonlinearity != "leaky_relu"
        or isinstance(slope, bool)
        or not isinstance(slope, int | float)
    ):
        raise ValueError(f"tracing knows no gain for {nonlinearity!r} with the parameter {param!r}")
    return math.sqrt(2 / (1 + slope**2))


def _require_rank(tensor: Tensor, least: int, most: float = math.inf) -> None:
    if not least <= tensor.dim() <= most:
        raise ValueError(f"this initializer cannot take a tensor of shape {list(tensor.shape)}")


def _fans(shape: Sequence[int]) -> dict[str, int]:
    outputs, inputs, *kernel = shape
    return {"fan_in": inputs * math.prod(kernel), "fan_out": outputs * math.prod(kernel)}


def _uniform(tensor: Tensor, a: float, b: float, generator: Any) -> Tensor:
    return tensor.uniform_(a, b, generator=generator)


def _normal(tensor: Tensor, mean: float, std: float, generator: Any) -> Tensor:
    return tensor.normal_(mean, std, generator=generator)


def _centred(
    family: str, tensor: Tensor, std_of: Callable[[dict[str, int]], float], generator: Any
) -> Tensor:
    def parameters(shape: Sequence[int]) -> tuple[float, float]:
        std = std_of(_fans(shape))
        return (0.0, std) if family == "normal" else (-math.sqrt(3) * std, math.sqrt(3) * std)

    _require_rank(tensor, 2)
    draw, recorder = _normal if family == "normal" else _uniform, current_recorder()
    assert recorder is not None
    try:
        recorder.fans = Fans(tensor.shape, parameters)
        return draw(tensor, *parameters(tensor.shape), generator)
    finally:
        recorder.fans = None


def _xavier(family: str, tensor: Tensor, gain: float, generator: Any) -> Tensor:
    return _centred(
        family, tensor, lambda fans: gain * math.sqrt(2 / sum(fans.values())), generator
    )


def _kaiming(
    family: str, tensor: Tensor, a: float, mode: str, nonlinearity: str, generator: Any
) -> Tensor:
    if not tensor.numel():
        return tensor
    if (fan := mode.lower()) not in ("fan_in", "fan_out"):
        raise ValueError(f"the mode is fan_in or fan_out, not {mode!r}")
    gain = _gain(nonlinearity, a)
    return _centred(family, tensor, lambda fans: gain / math.sqrt(fans[fan]), generator)


def _truncated(
    tensor: Tensor, mean: float, std: float, a: float, b: float, generator: Any = None
) -> Tensor:
    """By the inverse CDF, which the recorder folds back into one distribution."""
    below = ((1 + math.erf((bound - mean) / std / math.sqrt(2))) / 2 for bound in (a, b))
    low, high = (2 * probability - 1 for probability in below)
    standard = _uniform(tensor, low, high, generator).erfinv_()
    return standard.mul_(std * math.sqrt(2)).add_(mean).clamp_(min=a, max=b)


def _truncated_then_scaled(tensor: Tensor, mean: float, std: float, a: float, b: float) -> Tensor:
    return _truncated(tensor, 0, 1.0, a, b).mul_(std).add_(mean)


def _truncated_unless_loaded(
    tensor: Tensor, mean: float, std: float, a: float, b: float, generator: Any = None
) -> Tensor:
    loaded = getattr(tensor, "_is_hf_initialized", False)
    return tensor if loaded else _truncated(tensor, mean, std, a, b, generator)


def _eye(tensor: Tensor) -> Tensor:
    _require_rank(tensor, 2, 2)
    torch.eye(*tensor.shape, out=tensor, requires_grad=tensor.requires_grad)
    return tensor


def _dirac(tensor: Tensor, groups: int) -> Tensor:
    _require_rank(tensor, 3, 5)
    outputs, inputs, *kernel = tensor.shape
    if outputs % groups:
        raise ValueError(f"{outputs} output channels do not divide into {groups} groups")
    tensor.zero_()
    for output in range(outputs):
        if (channel := output % (outputs // groups)) < inputs:
            tensor[(output, channel, *(size // 2 for size in kernel))] = 1
    return tensor


def _orthogonal(tensor: Tensor, gain: float, generator: Any) -> Tensor:
    _require_rank(tensor, 2)
    if not tensor.numel():
        return tensor
    rows, columns = len(tensor), tensor.numel() // len(tensor)
    gaussian = _normal(tensor.new_empty(rows, columns), 0, 1, generator)
    q, r = torch.linalg.qr(gaussian.t() if rows < columns else gaussian)
    q.mul_(torch.diagonal_copy(r).sign())
    tensor.view(rows, columns).copy_(q.t() if rows < columns else q)
    return tensor.mul_(gain)


_TRUNCATED: dict[str, Callable[..., Any]] = {
    "trunc_normal_": _truncated,
    "_trunc_normal_": _truncated,
    "_no_grad_trunc_normal_": _truncated,
    "trunc_normal_tf_": _truncated_then_scaled,
}

# sparse_ is left out, since no manifest can say it.
_PYTORCH: dict[str, Callable[..., Any]] = {
    **_TRUNCATED,
    "calculate_gain": _gain,
    "uniform_": _uniform,
    "normal_": _normal,
    "constant_": lambda tensor, val: tensor.fill_(val),
    "ones_": lambda tensor: tensor.fill_(1.0),
    "zeros_": lambda tensor: tensor.zero_(),
    "eye_": _eye,
    "dirac_": _dirac,
    "orthogonal_": _orthogonal,
    **{
        f"{name}_{family}_": functools.partial(definition, family)
        for name, definition in (("xavier", _xavier), ("kaiming", _kaiming))
        for family in ("uniform", "normal")
    },
}

# By module or package, and then by function.
DEFINITIONS: dict[str, dict[str, Callable[..., Any]]] = {
    "torch.nn.init": _PYTORCH,
    "timm": _TRUNCATED,
    "transformers.models": _TRUNCATED,
    "transformers.initialization": {"trunc_normal_": _truncated_unless_loaded},
}

# Those that PyTorch first offers to a tensor subclass or a TorchFunctionMode.
OVERRIDABLE = {"uniform_", "normal_", "constant_", "kaiming_uniform_"}

# A program that replaces one of these means another scale, so its own code is followed.
SCALE_HELPERS = {
    "xavier": ("_calculate_fan_in_and_fan_out",),
    "kaiming": ("_calculate_fan_in_and_fan_out", "_calculate_correct_fan", "calculate_gain"),
}

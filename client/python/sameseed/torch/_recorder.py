"""Runs a model's init code with its random operations recorded instead of carried out."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_map

from sameseed.errors import TraceError
from sameseed.torch import _elementwise
from sameseed.torch._formula import UNSET, Constant, Draw, Formula, Unknown
from sameseed.torch._storage import Segment, Storages, reserve

_EMPTY = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_FILLS = {
    "zeros": 0,
    "zeros_like": 0,
    "new_zeros": 0,
    "zero": 0,
    "ones": 1,
    "ones_like": 1,
    "new_ones": 1,
}
_VALUE_FILLS = {
    "full": "fill_value",
    "full_like": "fill_value",
    "new_full": "fill_value",
    "fill": "value",
}
_UNIFORM = {"rand", "rand_like", "uniform"}
_NORMAL = {"randn", "randn_like", "normal"}
_COPIES = {"clone", "_to_copy", "copy"}
_ALIASES = {"_unsafe_view", "lift_fresh", "set", "resize"}
_FROM_A_SIZE = {
    torch.ops.aten.empty.memory_format,
    torch.ops.aten.zeros.default,
    torch.ops.aten.ones.default,
}


def _named(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {
        **{a.name: value for a, value in zip(func._schema.arguments, args, strict=False)},
        **kwargs,
    }


def tensors_in(values: Any) -> list[torch.Tensor]:
    """Those in an operator's arguments or results. Much faster than walking a pytree."""
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in tensors_in(value)]
    return [values] if isinstance(values, torch.Tensor) else []


def _written(func: Any, named: dict[str, Any]) -> list[torch.Tensor]:
    names = [a.name for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
    return tensors_in([named.get(name) for name in names])


def _results(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Tensors of the shapes and dtypes that an operation would return, with no values."""
    if func in _FROM_A_SIZE:  # By far the commonest.
        return reserve(args[0], kwargs.get("dtype") or torch.get_default_dtype())
    args, kwargs = tree_map(
        lambda a: torch.empty_like(a, device="meta") if torch.is_tensor(a) else a, (args, kwargs)
    )
    if any(argument.name == "device" for argument in func._schema.arguments):
        kwargs["device"] = "meta"
    kwargs.pop("pin_memory", None)
    return tree_map(
        lambda r: reserve(r.shape, r.dtype) if torch.is_tensor(r) else r, func(*args, **kwargs)
    )


def _cast(
    segments: list[Segment], source: torch.dtype, target: torch.dtype
) -> list[Segment] | None:
    widened = source.itemsize < min(target.itemsize, 4)
    cast = []
    for begin, end, formula in segments:
        if isinstance(formula, Draw):
            if not target.is_floating_point or (widened and source.itemsize == 1):
                return None
            if widened:  # The same distribution, near enough, but no longer the same values.
                formula = replace(formula, layout=(*formula.layout, source))
        cast.append((begin, end, formula))
    return cast


def is_tracing() -> bool:
    return any(isinstance(mode, Recorder) for mode in _get_current_dispatch_mode_stack())


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.storages = Storages()
        self._draws = itertools.count()

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        op = func.overloadpacket.__name__.removesuffix("_")
        if func.is_view or op in _ALIASES or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        named = _named(func, args, kwargs)
        written = _written(func, named)
        inputs = tensors_in(list(named.values()))
        if any(tensor.is_meta for tensor in inputs):
            return func(*args, **kwargs)
        if len(dense := [t for t in inputs if t.layout == torch.strided]) < len(inputs):
            if not all(map(self.storages.realize, dense)):
                raise TraceError(reads_random(op))
            return func(*args, **kwargs)

        fresh = self._fresh(op, named)
        random = torch.Tag.nondeterministic_seeded in func.tags
        if fresh is not None:
            real = isinstance(fresh(1), Constant) and written and self.storages.is_real(written[0])
        else:
            real = (
                not random
                and not self._is_lazy_copy(op, named)
                and all(map(self.storages.realize, inputs))
            )
        if real:
            return func(*args, **kwargs)

        if "out" in named and not named["out"].numel():
            raise TraceError(f"the init code resizes a tensor with {op}(out=); give it its shape")
        try:
            result = written[0] if len(written) == 1 else _results(func, args, kwargs)
        except (RuntimeError, NotImplementedError):
            raise TraceError(reads_random(op)) from None
        outputs = tensors_in(result)
        if not outputs and not written:
            raise TraceError(reads_random(op))
        if fresh is not None:
            self._write_fresh(outputs[0], fresh(outputs[0].numel()), op)
        else:
            self._follow(op, named, written if len(written) > 1 else outputs)
        if "batch_norm" in op and named.get("training"):  # Its schema does not own up to these.
            for statistic in tensors_in([named.get("running_mean"), named.get("running_var")]):
                unknown = Unknown(f"{op} updates it from random values")
                self.storages.write(statistic, [(0, statistic.numel(), unknown)], op)
        return result if func._schema.returns else None

    def _fresh(self, op: str, named: dict[str, Any]) -> Callable[[int], Formula] | None:
        """For an operation whose result owes nothing to any tensor, its formula by size."""
        if op in _EMPTY:
            return lambda _: UNSET
        if op in _FILLS or op in _VALUE_FILLS:
            value: Any = _FILLS[op] if op in _FILLS else named[_VALUE_FILLS[op]]
            if torch.is_tensor(value) and not self.storages.realize(value):
                return None
            return lambda _: Constant(value.item() if torch.is_tensor(value) else value)
        if op not in _UNIFORM and op not in _NORMAL:
            return None
        keys = ("from", "to") if op in _UNIFORM else ("mean", "std")
        parameters = named.get(keys[0], 0.0), named.get(keys[1], 1.0)
        if any(map(torch.is_tensor, parameters)):
            return None
        family = "uniform" if op in _UNIFORM else "normal"
        return lambda size: Draw(next(self._draws), family, parameters, (0, size))

    def _write_fresh(self, tensor: torch.Tensor, formula: Formula, op: str) -> None:
        # A constant in part of a tensor with nothing random in it may be the start of any pattern.
        partial = tensor.numel() * tensor.dtype.itemsize < tensor.untyped_storage().nbytes()
        if isinstance(formula, Constant) and partial and self.storages.realize(tensor):
            tensor.fill_(formula.value)
        else:
            self.storages.write(tensor, [(0, tensor.numel(), formula)], op)

    def _is_lazy_copy(self, op: str, named: dict[str, Any]) -> bool:
        """Whether this copies a large constant, which there is then no need to compute."""
        source: Any = named.get("src", named.get("self"))
        return op in _COPIES and source.numel() > 1 << 16 and not self.storages.is_real(source)

    def _follow(self, op: str, named: dict[str, Any], outputs: list[torch.Tensor]) -> None:
        """Records what an operation on values that were never computed leaves in its outputs."""
        output = outputs[0]
        if op == "copy" and self.storages.is_real(named["src"]):
            self._copy_real(output, named["src"])
        elif op == "linalg_qr" and (draw := self._standard_normal(named["A"])):
            stages = [
                replace(draw, family=f, parameters=(1.0, *named["A"].shape))
                for f in ("qr.q", "qr.r")
            ]
            for tensor, stage in zip(outputs, stages, strict=True):
                self.storages.write(tensor, [(0, tensor.numel(), stage)], op)
        elif len(outputs) == 1 and (segments := self._derived(op, named, output)):
            self.storages.write(output, segments, op)
        else:
            unknown = self._first_unknown(named) or Unknown(f"it comes from the operation {op}")
            for tensor in outputs:
                self.storages.write(tensor, [(0, tensor.numel(), unknown)], op)

    def _copy_real(self, target: torch.Tensor, source: torch.Tensor) -> None:
        if (constant := self._formula(source)) is not None:
            self.storages.write(target, [(0, target.numel(), constant)], "copy")
            return
        # If that covers all that was random, the storage can be real from here on.
        self.storages.write(target, [(0, target.numel(), UNSET)], "copy")
        if self.storages.realize(target):
            target.copy_(source)
        else:
            unknown = Unknown("copy writes computed values among random ones, or too many of them")
            self.storages.write(target, [(0, target.numel(), unknown)], "copy")

    def _formula(self, tensor: torch.Tensor) -> Formula | None:
        segments = self.storages.read(tensor)
        return segments[0][2] if len(segments) == 1 else None

    def _standard_normal(self, tensor: torch.Tensor) -> Draw | None:
        draw = self._formula(tensor)
        standard = isinstance(draw, Draw) and (draw.family, draw.parameters, draw.steps) == (
            "normal",
            (0, 1),
            (),
        )
        return draw if standard and isinstance(draw, Draw) and tensor.dim() == 2 else None

    def _first_unknown(self, named: dict[str, Any]) -> Unknown | None:
        """What an earlier operation made inexpressible, which is then the cause to name."""
        for tensor in tensors_in(list(named.values())):
            if tensor.is_contiguous():
                formula = self._formula(tensor)
                if isinstance(formula, Unknown) and formula is not UNSET:
                    return formula
        return None

    def _derived(
        self, op: str, named: dict[str, Any], output: torch.Tensor
    ) -> list[Segment] | None:
        if op in _COPIES:
            source = named.get("src", named["self"]).expand(output.shape)
            segments = self.storages.read(source)
            return _cast(segments, source.dtype, output.dtype)
        if op == "cat" and named.get("dim", 0) == 0:
            return self._concatenated(named["tensors"])
        values = [value for name, value in named.items() if name not in ("alpha", "out")]
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        if orthogonal := self._orthogonal_stage(op, tensors):
            return [(0, output.numel(), orthogonal)]
        operands: list[Any] = [self._operand(value, output) for value in values]
        if any(operand is NotImplemented for operand in operands):
            return None
        if op == "clamp" and "min" not in named:
            operands.insert(1, None)
        keywords = {"alpha": named["alpha"]} if "alpha" in named else {}
        draw = _elementwise.apply(op, operands, keywords)
        return [(0, output.numel(), draw)] if draw is not None else None

    def _concatenated(self, tensors: list[torch.Tensor]) -> list[Segment] | None:
        segments: list[Segment] = []
        for tensor in tensors:
            if not (held := self.storages.read(tensor)):
                return None
            start = segments[-1][1] if segments else 0
            segments += [(start + a, start + b, formula) for a, b, formula in held]
        return segments

    def _operand(self, value: Any, output: torch.Tensor) -> Any:
        """A draw, a number or None; NotImplemented for anything that a step cannot take."""
        if not isinstance(value, torch.Tensor):
            if value is None:
                return None
            return float(value) if isinstance(value, int | float) else NotImplemented
        formula = self._formula(value)
        if isinstance(formula, Constant):
            return float(formula.value)
        same_shape = isinstance(formula, Draw) and value.shape == output.shape
        return formula if same_shape else NotImplemented

    def _orthogonal_stage(self, op: str, tensors: list[torch.Tensor]) -> Draw | None:
        """Recognizes q * sign(diag(r)), which is how nn.init.orthogonal_ ends."""
        draws = [self.storages.whole_draw(tensor) for tensor in tensors]
        families = [draw.family if draw and not draw.steps else "" for draw in draws]
        stages = {("diagonal_copy", "qr.r"): "qr.diagonal", ("sign", "qr.diagonal"): "qr.sign"}
        if draws and draws[0] and len(draws) == 1 and (op, families[0]) in stages:
            return replace(draws[0], family=stages[op, families[0]])
        if op == "mul" and families == ["qr.q", "qr.sign"] and draws[0] and draws[1]:
            q, sign = tensors
            whole = q.is_contiguous() and tuple(q.shape) == draws[0].parameters[1:]
            if whole and sign.shape == q.shape[1:] and draws[0].number == draws[1].number:
                return replace(draws[0], family="orthogonal")
        return None


def reads_random(operation: str) -> str:
    return (
        f"the init code reads random or uninitialized values back, with {operation}, and tracing "
        "never computes those; write this model's manifest by hand, or skip that code while tracing"
    )

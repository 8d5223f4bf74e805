"""Runs a model's init code with its random operations recorded instead of carried out."""

from dataclasses import replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from sameseed._tracing.elementwise import OPERATORS
from sameseed._tracing.formula import UNSET, Constant, Draw, Fans, Formula, Unknown
from sameseed._tracing.patches import overlaid, view_map, whole
from sameseed.errors import TraceError
from sameseed.torch._trace.derive import COPIES, NUMBERS, Deriver
from sameseed.torch._trace.operators import (
    EMPTY,
    FILLS,
    VALUE_FILLS,
    name_of,
    named_arguments,
    results_of,
    tensors_in,
    written_by,
)
from sameseed.torch._trace.provenance import Provenance
from sameseed.torch._trace.seeds import Seeds
from sameseed.torch._trace.storage import MOST_COMPUTED, Storages

_UNIFORM = {"rand", "rand_like", "uniform"}
_NORMAL = {"randn", "randn_like", "normal"}
_FRESH = {*EMPTY, *FILLS, *VALUE_FILLS, *_UNIFORM, *_NORMAL}  # They read no tensor's values.
_ALIASES = {"_unsafe_view", "lift_fresh", "set", "resize"}


def current_recorder() -> "Recorder | None":
    return next(
        (m for m in _get_current_dispatch_mode_stack()[::-1] if isinstance(m, Recorder)), None
    )


def is_tracing() -> bool:
    return current_recorder() is not None


class Recorder(TorchDispatchMode):
    def __init__(self, storages: Storages, seeds: Seeds, provenance: Provenance) -> None:
        super().__init__()
        self.storages = storages
        self.fans: Fans | None = None  # Of the draw that is about to be made.
        self._deriver = Deriver(storages)
        self._seeds, self._provenance = seeds, provenance

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        op = name_of(func)
        if func.is_view or op in _ALIASES or torch.Tag.inplace_view in func.tags:
            if op == "lift_fresh":  # The result of torch.tensor.
                self._note(op, [], tensors_in(args))
            return func(*args, **kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        named = named_arguments(func, args, kwargs)
        written = written_by(func, named)
        inputs = tensors_in(list(named.values()))
        with torch._C.DisableTorchFunction():  # Our own work needs the meta device.
            result = self._run(func, args, kwargs, named, inputs, written)
            self._note(
                op, [named["src"]] if op == "copy" else inputs, written or tensors_in(result)
            )
        return result

    def _note(self, op: str, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
        sources = [] if op in _FRESH else inputs
        if all(t.layout == torch.strided for t in (*sources, *outputs)):
            self._provenance.note(sources, outputs, is_copy=op in COPIES)

    def _run(
        self,
        func: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        named: dict[str, Any],
        inputs: list[torch.Tensor],
        written: list[torch.Tensor],
    ) -> Any:
        op = name_of(func)
        if any(tensor.is_meta for tensor in inputs):
            return func(*args, **kwargs)
        if len(dense := [t for t in inputs if t.layout == torch.strided]) < len(inputs):
            self.require_real(dense, op)
            return func(*args, **kwargs)

        fresh = self._fresh(op, named)
        random = torch.Tag.nondeterministic_seeded in func.tags
        if fresh is not None:
            real = isinstance(fresh, Constant) and written and self.storages.is_real(written[0])
        else:
            real = not random and not self._is_lazy(op, named) and self.storages.realize_all(inputs)
        if real:
            return func(*args, **kwargs)

        if func.namespace == "c10d":
            raise TraceError(
                f"the init code sends weights between ranks, with {op}; trace a function that "
                "builds the plain model, outside zero.Init and before any wrapper"
            )
        if "out" in named and not named["out"].numel():
            raise TraceError(f"the init code resizes a tensor with {op}(out=); give it its shape")
        try:
            result = written[0] if len(written) == 1 else results_of(func, args, kwargs)
        except (RuntimeError, NotImplementedError):
            raise TraceError(_reads_random(op)) from None
        outputs = tensors_in(result)
        if not outputs and not written:
            raise TraceError(_reads_random(op))
        if random and outputs:
            made = outputs[0]
            kind = fresh.family if isinstance(fresh, Draw) else op
            use = kind, made.numel(), made.dtype
            parameters = [p + 0.0 for p in fresh.parameters] if isinstance(fresh, Draw) else None
            alike = self._seeds.draw(named.get("generator"), use, (made.shape, parameters))
            if isinstance(fresh, Draw):
                fresh = replace(fresh, number=next(NUMBERS), first_alike=alike, size=made.numel())
        if fresh is not None:
            self._write_fresh(outputs[0], fresh, op)
        elif op == "eye":
            self._write_eye(outputs[0])
        else:
            self._follow(func, op, named, written if len(written) > 1 else outputs)
        if "batch_norm" in op and named.get("training"):  # Its schema does not own up to these.
            for statistic in tensors_in([named.get("running_mean"), named.get("running_var")]):
                self._write(statistic, Unknown(f"{op} updates it from random values"), op)
        return result if func._schema.returns else None

    def require_real(self, tensors: list[torch.Tensor], operation: str) -> None:
        if not self.storages.realize_all(tensors):
            raise TraceError(_reads_random(operation))

    def is_real(self, tensor: torch.Tensor) -> bool:
        return self.storages.is_real(tensor)

    def _fresh(self, op: str, named: dict[str, Any]) -> Formula | None:
        """The formula of a result that owes nothing to any tensor. A draw has no number yet."""
        if op in EMPTY:
            return UNSET
        if op in FILLS or op in VALUE_FILLS:
            value: Any = FILLS[op] if op in FILLS else named[VALUE_FILLS[op]]
            if torch.is_tensor(value) and not self.storages.realize(value):
                return None
            return Constant(value.item() if torch.is_tensor(value) else value)
        if op not in _UNIFORM and op not in _NORMAL:
            return None
        keys = ("from", "to") if op in _UNIFORM else ("mean", "std")
        parameters = named.get(keys[0], 0.0), named.get(keys[1], 1.0)
        if any(map(torch.is_tensor, parameters)):
            return None
        return Draw(-1, "uniform" if op in _UNIFORM else "normal", parameters, fans=self.fans)

    def _write(self, tensor: torch.Tensor, formula: Formula, op: str) -> None:
        self.storages.write(tensor, whole(tensor.numel(), formula), op)

    def _write_fresh(self, tensor: torch.Tensor, formula: Formula, op: str) -> None:
        # A constant in part of a tensor with nothing random in it may be the start of any pattern.
        partial = tensor.numel() * tensor.dtype.itemsize < tensor.untyped_storage().nbytes()
        if (
            isinstance(formula, Constant)
            and partial
            and self.storages.realize(tensor, MOST_COMPUTED)
        ):
            tensor.fill_(formula.value)
        else:
            self._write(tensor, formula, op)

    def _write_eye(self, tensor: torch.Tensor) -> None:
        patches = whole(tensor.numel(), Constant(0))
        if length := min(tensor.shape):
            diagonal = view_map(0, [length], [tensor.shape[1] + 1]).inverse()
            patches = overlaid(patches, whole(length, Constant(1)), diagonal)
        self.storages.write(tensor, patches, "eye")

    def _is_lazy(self, op: str, named: dict[str, Any]) -> bool:
        """Whether formulas say its large result so well that there is no need to compute it."""
        source: Any = named.get("src", named.get("self"))
        if op in COPIES:
            return source.numel() > 1 << 16 and not self.storages.is_real(source)
        if op == "eye":
            return named["n"] * named.get("m", named["n"]) > MOST_COMPUTED
        tensors = tensors_in(list(named.values())) if op in OPERATORS else []
        return any(t.numel() > MOST_COMPUTED for t in tensors) and not any(
            t.numel() > 1 and self.storages.is_real(t) for t in tensors
        )

    def _follow(
        self, func: Any, op: str, named: dict[str, Any], outputs: list[torch.Tensor]
    ) -> None:
        """Records what an operation on values that were never computed leaves in its outputs."""
        output = outputs[0]
        if op == "linalg_qr" and (factors := self._deriver.qr(named["A"])):
            for tensor, factor in zip(outputs, factors, strict=True):
                self._write(tensor, factor, op)
        elif (
            len(outputs) == 1
            and output.numel()
            and (patches := self._deriver.derive(func, op, named, output))
        ):
            self.storages.write(output, patches, op)
        else:
            unknown = self._first_unknown(named) or Unknown(f"it comes from the operation {op}")
            for tensor in outputs:
                self._write(tensor, unknown, op)

    def _first_unknown(self, named: dict[str, Any]) -> Unknown | None:
        """What an earlier operation made inexpressible, which is then the cause to name."""
        for tensor in tensors_in(list(named.values())):
            for held in [] if self.storages.is_real(tensor) else self.storages.read(tensor):
                if isinstance(held.formula, Unknown) and held.formula is not UNSET:
                    return held.formula
        return None


def _reads_random(operation: str) -> str:
    return (
        f"the init code reads random or uninitialized values back, with {operation}, and tracing "
        "never computes those; write this model's manifest by hand, or skip that code while tracing"
    )

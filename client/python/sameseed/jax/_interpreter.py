"""Runs a jaxpr with its random calls recorded instead of carried out."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from sameseed._tracing.formula import Unknown
from sameseed.jax._draws import STEPS, Draws, as_scaled_normal, drawing_function, in_order, stepped
from sameseed.jax._moves import MOVES, joined, window
from sameseed.jax._values import Keys, Recorded, Value, compact, is_key, unknown, value_of

# The most elements of a real array that are worked out, where formulas would do instead.
_MOST_COMPUTED = 1 << 24

_CALLS = {"jit", "pjit", "closed_call", "core_call", "checkpoint", "remat2", "custom_jvp_call"}
_CALLS |= {"custom_vjp_call", "custom_vjp_call_jaxpr"}
_SAME = {"copy", "device_put", "name", "optimization_barrier", "reshard", "sharding_constraint"}
_SAME |= {"stop_gradient"}
_RAW_BITS = {"random_bits", "rng_bit_generator", "rng_uniform"}


def _evaluate(eqn: Any, arrays: Sequence[Any]) -> list[Any]:
    params = {k: None if k.endswith("sharding") else v for k, v in eqn.params.items()}
    results = eqn.primitive.bind(*arrays, **params)
    return results if eqn.primitive.multiple_results else [results]


def _reason(name: str, operands: Sequence[Value]) -> str:
    """What an earlier operation made inexpressible is the cause to name."""
    formulas = (p.formula for v in operands if isinstance(v, Recorded) for p in v.patches)
    reasons = [formula.reason for formula in formulas if isinstance(formula, Unknown)]
    if name in _RAW_BITS:
        return "it comes from a random function other than uniform, normal and their kin"
    return reasons[0] if reasons else f"it comes from the operation {name}"


def _real(eqn: Any, operands: Sequence[Any]) -> list[Value] | None:
    name, avals = eqn.primitive.name, [var.aval for var in eqn.outvars]
    if any(isinstance(v, Recorded) for v in operands) or name in _RAW_BITS or eqn.effects:
        return None
    if any(isinstance(v, Keys) for v in operands):
        arrays = [v.array if isinstance(v, Keys) else v for v in operands]
        of_keys = all(is_key(aval) or aval.dtype == np.uint32 for aval in avals)
        return list(map(Keys, _evaluate(eqn, arrays))) if of_keys and name != "while" else None
    if name == "broadcast_in_dim":
        kept = eqn.params["broadcast_dimensions"]
        added = [axis for axis in range(avals[0].ndim) if axis not in kept]
        ordered = operands[0].transpose(np.argsort(kept))
        return [np.broadcast_to(np.expand_dims(ordered, added), avals[0].shape)]
    if name in STEPS:
        arrays = np.broadcast_arrays(*map(compact, operands))
        return [np.broadcast_to(np.asarray(_evaluate(eqn, arrays)[0]), avals[0].shape)]
    if any(aval.size > _MOST_COMPUTED for aval in avals):
        return None
    return list(map(value_of, _evaluate(eqn, operands)))


def _item(value: Value, index: int) -> Value:
    if isinstance(value, Recorded):
        corner, sizes = [index, *[0] * len(value.shape[1:])], (1, *value.shape[1:])
        return Recorded(value.shape[1:], window(value, corner, sizes).patches)
    return Keys(value.array[index]) if isinstance(value, Keys) else value[index, ...]


def _stacked(items: Sequence[Any], aval: Any) -> Value:
    if not items or any(isinstance(item, Recorded) for item in items):
        return joined(items, aval.shape, 0)
    if any(isinstance(item, Keys) for item in items):
        return Keys(jax.numpy.stack([getattr(item, "array", item) for item in items]))
    return np.broadcast_to(np.stack(np.broadcast_arrays(*map(compact, items))), aval.shape)


class Interpreter:
    def __init__(self) -> None:
        self._draws = Draws()

    def run_needed(self, closed: Any, operands: Sequence[Value]) -> list[Value]:
        """Leaves out what no result depends on, such as the forward pass in a Flax init."""
        needed, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
        return self._run(needed, [*map(value_of, closed.consts), *operands])

    def run(self, closed: Any, operands: Sequence[Value]) -> list[Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        return self._run(jaxpr, [*map(value_of, getattr(closed, "consts", ())), *operands])

    def _run(self, jaxpr: Any, given: Sequence[Value]) -> list[Value]:
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(var: Any) -> Value:
            return np.asarray(var.val, var.aval.dtype) if hasattr(var, "val") else values[var]

        makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
        for eqn in jaxpr.eqns:
            inputs = [*map(read, eqn.invars)]
            if normal := as_scaled_normal(eqn, makers):
                key, std = map(read, normal)
                inputs = [std, self._draws.record("normal", [key], eqn.invars[1].aval)]
            values.update(zip(eqn.outvars, self._apply(eqn, inputs), strict=True))
        return [*map(read, jaxpr.outvars)]

    def _apply(self, eqn: Any, operands: list[Value]) -> Sequence[Value]:
        name, shapes = eqn.primitive.name, [getattr(v.aval, "shape", ()) for v in eqn.outvars]
        if name in _SAME:
            return operands
        if name in _CALLS:
            inner = next(value for key, value in eqn.params.items() if key.endswith("jaxpr"))
            if function := drawing_function(inner):
                return [
                    self._draws.record(function, in_order(inner, operands), eqn.outvars[0].aval)
                ]
            return self.run(inner, operands)
        if name == "scan":
            return self._scan(eqn, operands)
        if name == "cond" and isinstance(operands[0], np.ndarray):
            return self.run(eqn.params["branches"][int(operands[0])], operands[1:])
        if (real := _real(eqn, operands)) is not None:
            return real
        if name in STEPS:
            return [stepped(eqn, operands, _evaluate)]
        moved = MOVES[name](operands, shapes, eqn.params) if name in MOVES else []
        return moved or [unknown(shape, _reason(name, operands)) for shape in shapes]

    def _scan(self, eqn: Any, operands: list[Value]) -> list[Value]:
        body, length = eqn.params["jaxpr"], eqn.params["length"]

        def count_whole(outer: Sequence[Any], inner: Sequence[Any]) -> int:
            return sum(var.aval.ndim == aval.ndim for var, aval in zip(outer, inner, strict=True))

        # It takes constants, carries and sequences, and gives carries and sequences.
        whole, carried = (
            count_whole(eqn.invars, body.in_avals),
            count_whole(eqn.outvars, body.out_avals),
        )
        constants, carries = operands[: whole - carried], operands[whole - carried : whole]
        rows: list[list[Value]] = [[]] * length
        for index in range(length)[:: -1 if eqn.params["reverse"] else 1]:
            items = [_item(value, index) for value in operands[whole:]]
            results = self.run(body, [*constants, *carries, *items])
            carries, rows[index] = results[:carried], results[carried:]
        sequences = enumerate(eqn.outvars[carried:])
        return [*carries, *(_stacked([row[k] for row in rows], var.aval) for k, var in sequences)]

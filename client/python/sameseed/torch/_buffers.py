"""Values that no manifest holds: those of non-persistent buffers, and of computed ones."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Mapping, Set
from typing import Any

import torch
from torch import nn

from sameseed._chosen import Chosen
from sameseed._engine import engine
from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import local_shards
from sameseed.torch._memory import LocalSlice, fill
from sameseed.torch._model import attributes_of, modules_of, tensors_of, with_stand_ins

# By module and key, the values of non-persistent buffers that init_ was given.
_given = weakref.WeakKeyDictionary[nn.Module, dict[str, torch.Tensor]]()


def _are_close(a: torch.Tensor, b: torch.Tensor, steps: int = 8) -> bool:
    """To within some steps of rounding, which another machine may do differently."""
    if a.shape != b.shape or not (a.is_floating_point() or a.is_complex()):
        return torch.equal(a, b.to(a.dtype))
    limits = [torch.finfo(t.dtype) for t in (a, b) if t.is_floating_point() or t.is_complex()]
    slack, floor = max(steps * each.eps for each in limits), max(each.tiny for each in limits)
    wide = torch.complex128 if a.is_complex() or b.is_complex() else torch.float64
    slabs = zip(a.flatten().split(1 << 20), b.flatten().split(1 << 20), strict=True)
    return all(torch.allclose(x.to(wide), y.to(wide), slack, floor, True) for x, y in slabs)


def _hollow(module: nn.Module, keys: Set[str] = frozenset(), filling: int = 0) -> nn.Module:
    """A copy on which init code costs nothing and harms nothing.

    Its own non-persistent buffers, and those of `keys`, are real if any keys are given.
    """

    def stand_in(owner: nn.Module, key: str, tensor: torch.Tensor) -> torch.Tensor:
        if owner is module and keys and (key in keys or key in module._non_persistent_buffers_set):
            return torch.full(tensor.shape, filling, dtype=tensor.dtype, device="cpu")
        if key in owner._parameters or key in owner._buffers:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        return tensor.detach().clone()

    return with_stand_ins(module, stand_in)


def _recompute(
    module: nn.Module, keys: Set[str], reset: Callable[[nn.Module], None]
) -> dict[str, torch.Tensor]:
    """The buffers that the model's own code writes whole, if it draws no random numbers."""
    first, second = _hollow(module, keys, 0), _hollow(module, keys, 1)
    with torch.no_grad(), torch.device("cpu"), torch.random.fork_rng(devices=[]):
        state = torch.get_rng_state()
        reset(first)
        reset(second)
        if not torch.equal(state, torch.get_rng_state()):
            return {}
    return {
        key: buffer
        for key, buffer in first._buffers.items()
        if buffer is not None and not buffer.is_meta and _are_close(buffer, second._buffers[key])
    }


def _from_own_code(model: nn.Module, wanted: set[str]) -> dict[str, torch.Tensor]:
    found = {}
    owners: list[tuple[str, nn.Module]] = []  # The Transformers models that we are inside.
    for prefix, module in modules_of(model):
        owners = [owner for owner in owners if prefix.startswith(owner[0])]
        if hasattr(type(module), "_init_weights") and hasattr(module, "config"):
            owners.append((prefix, module))
        if not (keys := {key for key in module._buffers if prefix + key in wanted}):
            continue
        resets = [owners[-1][1]._init_weights] if owners else []
        methods = ("_init_self_buffers", "reset_parameters")  # The first is torchtitan's.
        resets += [getattr(type(module), name) for name in methods if hasattr(type(module), name)]
        for reset in reversed(resets):
            found.update(
                {prefix + key: value for key, value in _recompute(module, keys, reset).items()}
            )
    return found


def _check_agreement(model: nn.Module, traced: Mapping[str, torch.Tensor]) -> None:
    """Configurations with equal weights, and so one manifest, may still differ in their buffers."""
    try:
        own = _from_own_code(model, set(traced))
    except Exception:  # It is only a second opinion.
        return
    for name in sorted(own.keys() & traced.keys()):
        if not _are_close(own[name], traced[name]):
            raise InputError(
                f"{name}: the model's own init code gives it other values than the trace did; "
                f"trace this configuration, or give buffers={{{name!r}: value}}"
            )


def unlisted_in(
    model: nn.Module, chosen: Chosen, given: Mapping[str, Any]
) -> dict[str, torch.Tensor]:
    """The tensors that no state dict has, but that init_ writes and check reads."""
    buffers = dict(tensors_of(model, persistent=False))
    if not chosen.is_whole_model:
        return {name: buffer for name, buffer in buffers.items() if name in given}
    drawn = set(chosen.unsaved.drawn) - buffers.keys()
    return buffers | {
        name: t for name, _, t in (attributes_of(model) if drawn else ()) if name in drawn
    }


def given_values(given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"buffers: must map names to tensors, but is a {type(given).__name__}")
    return given or {}


def remember(model: nn.Module, written: Set[str], given: Mapping[str, Any]) -> None:
    """So that check expects what init_ was given, and not what the trace found."""
    for prefix, module in modules_of(model):
        for key in (key for key in module._non_persistent_buffers_set if prefix + key in written):
            _given.get(module, {}).pop(key, None)
            if prefix + key in given:
                value = torch.as_tensor(given[prefix + key]).detach().to("cpu", copy=True)
                _given.setdefault(module, {})[key] = value


def remembered(model: nn.Module) -> dict[str, torch.Tensor]:
    modules = modules_of(model) if _given else ()
    return {p + key: value for p, m in modules for key, value in _given.get(m, {}).items()}


def _drawn(buffers: Mapping[str, torch.Tensor], chosen: Chosen) -> dict[str, torch.Tensor]:
    shards = {}
    for name, plan in chosen.drawn().items():
        if name in buffers:
            values = torch.empty(plan.shape, dtype=buffers[name].dtype, device="cpu")
            shards[name] = LocalSlice(
                plan.with_dtype(str(values.dtype)).stored(plan.box("")), values
            )
    fill(list(shards.values()), engine(), strict_device=False)
    return {name: shard.view for name, shard in shards.items()}


def buffer_values(
    model: nn.Module,
    buffers: Mapping[str, torch.Tensor],
    given: Mapping[str, Any],
    chosen: Chosen,
    optional: Set[str] = frozenset(),
) -> dict[str, torch.Tensor]:
    """The values of these buffers: the caller's, the trace's, or from the model's own init code.

    For those that are `optional`, it is no error if that code fails.
    """
    if strangers := given.keys() - buffers.keys():
        raise InputError(
            f"buffers: the model has no non-persistent buffer {min(strangers)!r}, nor one that "
            "the manifest calls computed"
        )
    traced = {name: v for name, v in chosen.traced.items() if name in buffers and name not in given}
    if not chosen.is_models_own:
        _check_agreement(model, traced)
    values = traced | _drawn(buffers, chosen) | {n: torch.as_tensor(v) for n, v in given.items()}
    missing = buffers.keys() - values.keys() - chosen.unsaved.unknown.keys()
    values = _from_own_code(model, missing - optional) | values
    with contextlib.suppress(Exception):
        values = _from_own_code(model, missing & optional) | values
    for name in buffers.keys() & values.keys():
        if values[name].shape != buffers[name].shape:
            raise InputError(
                f"{name} has shape {list(buffers[name].shape)}, but its value has "
                f"{list(values[name].shape)}"
            )
    return {name: values[name] for name in buffers if name in values}


def _advice(name: str, chosen: Chosen) -> str:
    source = (
        "write it in the builder or in init="
        if chosen.is_traced
        else "pass the manifest that trace returned"
    )
    return f"give buffers={{{name!r}: value}}, or {source}"


def require_values(
    buffers: Mapping[str, torch.Tensor], values: Mapping[str, torch.Tensor], chosen: Chosen
) -> None:
    """Buffers that have memory need values too, since to_empty leaves rubbish in them."""
    unknown = [name for name, buffer in buffers.items() if name not in values and buffer.numel()]
    for name in unknown:
        if reason := chosen.unsaved.unknown.get(name):
            raise InputError(
                f"{name}: is a random buffer that cannot be drawn from the seed, since {reason}; "
                f"give buffers={{{name!r}: value}}, or trace with overrides={{{name!r}: INIT}}"
            )
    if on_meta := [name for name in unknown if buffers[name].is_meta]:
        raise InputError(
            f"nothing initializes the computed or non-persistent buffers {on_meta}; "
            + _advice(on_meta[0], chosen)
        )
    if unknown:
        warnings.warn(
            f"the computed or non-persistent buffers {unknown} are left as they are, which is "
            f"wrong after to_empty; {_advice(unknown[0], chosen)}",
            stacklevel=3,
        )


def write_buffers(model: nn.Module, values: Mapping[str, torch.Tensor]) -> None:
    every = dict([*tensors_of(model), *tensors_of(model, persistent=False)])
    every |= {name: t for name, _, t in attributes_of(model)} if values.keys() - every else {}
    for name, buffer in every.items():
        for box, view in local_shards(name, buffer) if name in values else ():
            # An expanded buffer has memory for only the first index of some axes.
            kept = tuple(slice(None if stride else 1) for stride in view.stride())
            value = values[name][tuple(slice(*ends) for ends in box)][kept]
            # Unpinned memory has been read when the call returns, so a GPU need not be waited for.
            view[kept].copy_(value, non_blocking=view.is_cuda and not value.is_pinned())


def _holds(view: torch.Tensor, value: torch.Tensor, is_exact: bool) -> bool:
    steps = 0 if is_exact else 8 if view.element_size() >= 4 else 1  # Eight of bf16 would be 6%.
    return not view.is_meta and _are_close(view.cpu(), value.cpu().to(view.dtype), steps)


def wrong_buffers(
    buffers: Mapping[str, torch.Tensor], values: Mapping[str, torch.Tensor], chosen: Chosen
) -> list[str]:
    """The names of those that do not hold their values. Computed ones with none get a warning."""
    unknown = [name for name in buffers if name not in values and buffers[name].numel()]
    if computed := [name for name in unknown if name in chosen.computed]:
        warnings.warn(
            f"the computed buffers {computed} are not checked; {_advice(computed[0], chosen)}",
            stacklevel=7,
        )
    return [name for name in unknown if buffers[name].is_meta] + [
        name
        for name, value in values.items()
        for box, view in local_shards(name, buffers[name])
        if not _holds(view, value[tuple(slice(*e) for e in box)], name in chosen.unsaved.drawn)
    ]

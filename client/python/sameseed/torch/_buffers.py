"""Values for non-persistent buffers, such as rotary frequencies, which no manifest holds."""

import copy
import warnings
from collections.abc import Callable, Mapping

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._model import modules_of, tensors_of
from sameseed.torch._shards import local_shards


def _hollow(module: nn.Module, filling: int | None) -> nn.Module:
    """A copy on which init code costs nothing and harms nothing.

    Given a `filling`, its own non-persistent buffers are real, and start with that value.
    """
    hollow = copy.copy(module)

    def stand_in(key: str, tensor: torch.Tensor | None) -> torch.Tensor | None:
        if tensor is None:
            return None
        if filling is not None and key in module._non_persistent_buffers_set:
            return torch.full(tensor.shape, filling, dtype=tensor.dtype, device="cpu")
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

    hollow.__dict__.update(
        _buffers={key: stand_in(key, buffer) for key, buffer in module._buffers.items()},
        _parameters={
            key: None if parameter is None else nn.Parameter(stand_in(key, parameter), False)
            for key, parameter in module._parameters.items()
        },
        _modules={
            key: None if child is None else _hollow(child, None)
            for key, child in module._modules.items()
        },
        _non_persistent_buffers_set=set(module._non_persistent_buffers_set),
    )
    return hollow


def _recompute(module: nn.Module, reset: Callable[[nn.Module], None]) -> dict[str, torch.Tensor]:
    """The buffers that the model's own code writes whole, if it draws no random numbers."""
    first, second = _hollow(module, 0), _hollow(module, 1)
    with torch.no_grad(), torch.device("cpu"), torch.random.fork_rng(devices=[]):
        state = torch.get_rng_state()
        reset(first)
        reset(second)
        if not torch.equal(state, torch.get_rng_state()):
            return {}
    return {
        key: buffer
        for key, buffer in first._buffers.items()
        if buffer is not None and not buffer.is_meta and torch.equal(buffer, second._buffers[key])
    }


def _from_own_code(model: nn.Module, wanted: set[str]) -> dict[str, torch.Tensor]:
    found = {}
    owners: list[tuple[str, nn.Module]] = []  # The Transformers models that we are inside.
    for prefix, module in modules_of(model):
        owners = [owner for owner in owners if prefix.startswith(owner[0])]
        if hasattr(type(module), "_init_weights") and hasattr(module, "config"):
            owners.append((prefix, module))
        if not any(prefix + key in wanted for key in module._buffers):
            continue
        resets = [owners[-1][1]._init_weights] if owners else []
        if hasattr(type(module), "reset_parameters"):
            resets.append(type(module).reset_parameters)
        for reset in reversed(resets):
            found.update({prefix + key: value for key, value in _recompute(module, reset).items()})
    return found


def _check_agreement(model: nn.Module, traced: Mapping[str, torch.Tensor]) -> None:
    """Configurations with equal weights, and so one manifest, may still differ in their buffers."""
    try:
        own = _from_own_code(model, set(traced))
    except Exception:  # It is only a second opinion.
        return
    for name in sorted(own.keys() & traced.keys()):
        ours, theirs = own[name], traced[name]
        floats = [t.dtype for t in (ours, theirs) if t.is_floating_point()]
        slack = max((8 * torch.finfo(dtype).eps for dtype in floats), default=0)
        floor = max((torch.finfo(dtype).tiny for dtype in floats), default=0)
        if ours.shape != theirs.shape or not torch.allclose(
            ours.to(torch.complex128), theirs.to(torch.complex128), slack, floor
        ):
            raise InputError(
                f"{name}: the model's own init code gives it other values than the trace did; "
                f"trace this configuration, or give buffers={{{name!r}: value}}"
            )


def buffer_values(
    model: nn.Module, given: Mapping[str, torch.Tensor], traced: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """Each buffer's value, by name: the caller's, the trace's, or from the model's own init code.

    Buffers that have memory are rewritten too, since to_empty leaves rubbish in them.
    """
    buffers = dict(tensors_of(model, persistent=False))
    if strangers := given.keys() - buffers.keys():
        raise InputError(f"buffers: the model has no non-persistent buffer {min(strangers)!r}")
    _check_agreement(model, {k: v for k, v in traced.items() if k in buffers and k not in given})
    values = {**traced, **{name: torch.as_tensor(value) for name, value in given.items()}}
    values = {**_from_own_code(model, buffers.keys() - values.keys()), **values}
    unknown = [name for name, buffer in buffers.items() if name not in values and buffer.numel()]
    advice = f"give buffers={{{unknown[0]!r}: value}}, or use trace's own result" if unknown else ""
    if on_meta := [name for name in unknown if buffers[name].is_meta]:
        raise InputError(f"nothing initializes the non-persistent buffers {on_meta}; {advice}")
    if unknown:
        warnings.warn(
            f"the non-persistent buffers {unknown} are left as they are, which is wrong after "
            f"to_empty; {advice}",
            stacklevel=3,
        )
    for name in buffers.keys() & values.keys():
        if values[name].shape != buffers[name].shape:
            raise InputError(
                f"{name} has shape {list(buffers[name].shape)}, but its value has "
                f"{list(values[name].shape)}"
            )
    return {name: values[name] for name in buffers if name in values}


def write_buffers(model: nn.Module, values: Mapping[str, torch.Tensor]) -> None:
    for name, buffer in tensors_of(model, persistent=False):
        for box, view in local_shards(name, buffer) if name in values else ():
            # An expanded buffer has memory for only the first index of some axes.
            kept = tuple(slice(None if stride else 1) for stride in view.stride())
            value = values[name][tuple(slice(*ends) for ends in box)][kept]
            # Unpinned memory has been read when the call returns, so a GPU need not be waited for.
            view[kept].copy_(value, non_blocking=view.is_cuda and not value.is_pinned())

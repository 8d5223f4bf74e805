"""Values for non-persistent buffers, such as rotary frequencies, which no manifest holds."""

import copy
import warnings
from collections.abc import Callable, Mapping

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._model import modules_of, tensors_of


def _hollow(module: nn.Module, with_buffers: bool) -> nn.Module:
    """A copy on which init code costs nothing and harms nothing."""
    hollow = copy.copy(module)

    def stand_in(key: str, tensor: torch.Tensor | None) -> torch.Tensor | None:
        if tensor is None:
            return None
        real = with_buffers and key in module._non_persistent_buffers_set
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu" if real else "meta")

    hollow.__dict__.update(
        _buffers={key: stand_in(key, buffer) for key, buffer in module._buffers.items()},
        _parameters={
            key: None if parameter is None else nn.Parameter(stand_in(key, parameter), False)
            for key, parameter in module._parameters.items()
        },
        _modules={
            key: None if child is None else _hollow(child, False)
            for key, child in module._modules.items()
        },
        _non_persistent_buffers_set=set(module._non_persistent_buffers_set),
    )
    return hollow


def _recompute(module: nn.Module, reset: Callable[[nn.Module], None]) -> dict[str, torch.Tensor]:
    """The buffers that the model's own code writes, provided that it draws no random numbers."""
    hollow = _hollow(module, True)
    before = {id(buffer): buffer for buffer in hollow._buffers.values()}
    with torch.no_grad(), torch.device("cpu"), torch.random.fork_rng(devices=[]):
        state = torch.get_rng_state()
        reset(hollow)
        if not torch.equal(state, torch.get_rng_state()):
            return {}
    return {
        key: buffer
        for key, buffer in hollow._buffers.items()
        if buffer is not None
        and not buffer.is_meta
        and (id(buffer) not in before or buffer._version)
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


def buffer_values(
    model: nn.Module, given: Mapping[str, torch.Tensor], traced: Mapping[str, torch.Tensor]
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Each buffer and its value: the caller's, the trace's, or from the model's own init code.

    Buffers that have memory are rewritten too, since to_empty leaves rubbish in them.
    """
    buffers = dict(tensors_of(model, persistent=False))
    values = {**traced, **given}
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
    return [(buffer, values[name]) for name, buffer in buffers.items() if name in values]

"""Weights that a state dict has, but that are neither parameters nor buffers."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import nn

from sameseed import _core
from sameseed._choice import globs_of
from sameseed.errors import InputError
from sameseed.torch._model import StateDict, modules_of


def _has_values(saved: object) -> bool:
    if isinstance(saved, Mapping):
        return any(map(_has_values, saved.values()))
    if isinstance(saved, list | tuple):
        return any(map(_has_values, saved))
    return isinstance(saved, torch.Tensor) and saved.numel() > 0


def _saved_apart(module: nn.Module) -> dict[str, object]:
    """What a module saves by code of its own, as a quantized layer does."""
    kind, saved = type(module), dict[str, object]()
    if isinstance(module, StateDict):
        return module.extra_states
    if (kind._save_to_state_dict, kind.get_extra_state) != (
        nn.Module._save_to_state_dict,
        nn.Module.get_extra_state,
    ):
        module._save_to_state_dict(saved, "", True)
    registered = module._parameters.keys() | module._buffers.keys()
    return {key: value for key, value in saved.items() if key not in registered}


def _hidden_in(model: nn.Module) -> Iterator[str]:
    for prefix, module in modules_of(model):
        yield from (prefix + key for key, v in _saved_apart(module).items() if _has_values(v))


def refuse_hidden(model: nn.Module, only: str | Sequence[str] | None) -> None:
    """A digest that passed over them would be equal for different models."""
    names = list(_hidden_in(model))
    if names := names if only is None else _core.matching(globs_of(only), names):
        more = f" (and {len(names) - 1} more)" if names[1:] else ""
        raise InputError(
            f"{names[0]}{more}: is saved with the model, but is neither a parameter nor a buffer, "
            "so a digest cannot cover it; say which tensors count, with a manifest or only="
        )

"""Notices init code that runs after defer, whose work init_ would otherwise undo in silence."""

import weakref
from typing import Any

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import is_dtensor, local_of
from sameseed.torch._model import OUTSIDE, modules_of, own_tensors

_WATCH = "_sameseed_watch"
_PLAIN_DATA: Any = torch.Tensor.data
_watching: set[int] = set()  # The ids of the watches that have a meta tensor.


def _get_data(parameter: nn.Parameter) -> torch.Tensor:
    """Unlike PyTorch's own `data`, the result shares its count of writes with a meta parameter."""
    return parameter.detach() if _is_plain_meta(parameter) else _PLAIN_DATA.__get__(parameter)


def _set_data(parameter: nn.Parameter, new: torch.Tensor) -> None:
    """Other values count as a write. A cast does not, and neither does another memory format."""
    if _is_plain_meta(parameter) and type(new) is torch.Tensor and new.is_meta:
        forms = {(t.dtype, t.shape, t.stride()) for t in (parameter, new)}
        if len(forms) == 1 and new.untyped_storage()._cdata != parameter.untyped_storage()._cdata:
            torch.autograd.graph.increment_version(parameter)
    _PLAIN_DATA.__set__(parameter, new)


def _is_plain_meta(parameter: nn.Parameter) -> bool:
    return type(parameter) is nn.Parameter and parameter.is_meta


def _stop_watching(key: int) -> None:
    _watching.discard(key)
    if not _watching and "data" in vars(nn.Parameter):
        del nn.Parameter.data


class _Watch:
    """Of one module. An alias counts the writes to a meta tensor, even after it is sharded.

    PyTorch keeps no record of a write through `data`, so nn.Parameter has our own `data` for as
    long as any deferred tensor waits for its values.
    """

    def __init__(self, tensors: dict[str, Any], written: frozenset[str] = frozenset()) -> None:
        on_meta = {key: t for key, t in tensors.items() if torch.is_tensor(t) and t.is_meta}
        self._aliases = {key: (id(t), t.detach(), t._version) for key, t in on_meta.items()}
        self._written = written
        if on_meta:
            _watching.add(id(self))
            weakref.finalize(self, _stop_watching, id(self))
            if "data" not in vars(nn.Parameter):
                nn.Parameter.data = property(_get_data, _set_data)

    def written(self) -> frozenset[str]:
        aliases = self._aliases.items()
        return self._written | {key for key, (_, t, version) in aliases if t._version != version}

    def __deepcopy__(self, copies: dict[int, Any]) -> "_Watch":
        return _Watch(
            {key: copies.get(n) for key, (n, *_) in self._aliases.items()}, self.written()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _Watch, ({}, self.written())


def watch(model: nn.Module) -> None:
    for _, module in modules_of(model):
        vars(module)[_WATCH] = _Watch(dict(own_tensors(module)))


def end_watch(model: nn.Module) -> None:
    """Of each module that has been given its values."""
    for _, module in modules_of(model):
        if _WATCH in vars(module) and not any(local_of(t).is_meta for _, t in own_tensors(module)):
            vars(module)[_WATCH] = _Watch({})


def refuse_edits(model: nn.Module) -> None:
    """For a deferred model that is about to be given its own manifest's values."""
    held = [
        (prefix, key, vars(module).get(_WATCH), tensor)
        for prefix, module in modules_of(model)
        if not prefix.startswith(OUTSIDE)
        for key, tensor in own_tensors(module)
    ]
    is_waiting = any(local_of(tensor).is_meta for *_, tensor in held)
    for prefix, key, watched, tensor in held if is_waiting else ():
        is_meta = local_of(tensor).is_meta
        # A sharded tensor is newer than its watch, and began with no writes.
        written_as_shard = is_meta and is_dtensor(tensor) and tensor._version > 0
        if (key in watched.written() or written_as_shard) if watched else not is_meta:
            raise InputError(
                f"{prefix}{key}: was {'written to' if watched else 'put into the model'} after "
                "defer, and init_ would undo that; do it in the builder or in init=, or after init_"
            )

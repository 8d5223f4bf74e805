"""Notices init code that runs after defer, whose work init_ would otherwise undo in silence."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import is_dtensor, local_of
from sameseed.torch._adapters.held import Held
from sameseed.torch._model import modules_of, own_tensors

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
    """A subclass that has its own __torch_function__ may give `data` another meaning."""
    is_plain = type(parameter).__torch_function__ is nn.Parameter.__torch_function__
    return is_plain and parameter.is_meta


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

    def forget(self, keys: list[str]) -> None:
        self._aliases = {key: alias for key, alias in self._aliases.items() if key not in keys}
        self._written = self._written.difference(keys)
        if not self._aliases:
            _stop_watching(id(self))

    def was_meta(self, key: str) -> bool:
        return key in self._aliases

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
    """Of each tensor that has been given its values."""
    for _, module in modules_of(model):
        if watched := vars(module).get(_WATCH):
            watched.forget([key for key, t in own_tensors(module) if not local_of(t).is_meta])


def _edit_of(held: Held) -> str | None:
    if (watched := vars(held.module).get(_WATCH)) is None:
        return None if local_of(held.tensor).is_meta else "put into the model"
    if not local_of(held.tensor).is_meta:
        return "replaced or given memory" if watched.was_meta(held.key) else None
    # A sharded tensor is newer than its watch, and began with no writes.
    as_shard = is_dtensor(held.tensor) and held.tensor._version > 0
    return "written to" if as_shard or held.key in watched.written() else None


def refuse_edits(to_fill: Sequence[Held]) -> None:
    """For a deferred model. If every tensor has memory, the caller means to start it again."""
    is_waiting = any(local_of(held.tensor).is_meta for held in to_fill)
    for held in to_fill if is_waiting else ():
        if edit := _edit_of(held):
            raise InputError(
                f"{held.name}: was {edit} after defer, and init_ would undo that; do it in the "
                "builder, in init= or after init_, or leave the tensor out with only="
            )

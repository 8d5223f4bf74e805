"""Notices init code that runs after defer, whose work init_ would otherwise undo in silence."""

from typing import Any

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import local_of
from sameseed.torch._model import OUTSIDE, modules_of, own_tensors

_WATCH = "_sameseed_watch"


class _Watch:
    """Of one module. An alias counts the writes to a meta tensor, even after it is sharded."""

    def __init__(self, tensors: dict[str, Any], written: frozenset[str] = frozenset()) -> None:
        on_meta = {key: t for key, t in tensors.items() if torch.is_tensor(t) and t.is_meta}
        self._aliases = {key: (id(t), t.detach(), t._version) for key, t in on_meta.items()}
        self._written = written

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


def refuse_edits(model: nn.Module) -> None:
    """For a deferred model that is about to be given its own manifest's values."""
    held = [
        (prefix, key, vars(module).get(_WATCH), local_of(tensor).is_meta)
        for prefix, module in modules_of(model)
        if not prefix.startswith(OUTSIDE)
        for key, tensor in own_tensors(module)
    ]
    is_waiting = any(is_meta for *_, is_meta in held)
    for prefix, key, watched, is_meta in held if is_waiting else ():
        if key in watched.written() if watched else not is_meta:
            raise InputError(
                f"{prefix}{key}: was {'written to' if watched else 'put into the model'} after "
                "defer, and init_ would undo that; do it in the builder or in init=, or after init_"
            )

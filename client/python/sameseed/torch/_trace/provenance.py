"""Which code last wrote each storage during a trace, and from which other storages."""

import functools
import re
import sys
import weakref
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import NamedTuple

import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

_VERBS = {"init", "initialize", "reset"}
_NOUNS = {"weights", "parameters", "params", "states"}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+", name)]


@functools.lru_cache(1 << 12)
def is_init_name(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & _VERBS and words & _NOUNS)


def _is_a_layers_default(name: str, subject: type) -> bool:
    """Whether it is a method of torch.nn's, or a subclass's own version of one."""
    kinds = subject.__mro__
    return any(name in vars(kind) and kind.__module__.startswith("torch.") for kind in kinds)


class Origin(NamedTuple):
    """Of one storage's values.

    Attributes:
        is_default: Whether a layer of torch.nn gave them, and nothing has changed them since.
        roots: One for each write that owed nothing to any tensor, and that these values depend on.
            Each is the storage that it wrote to, and a serial number.
    """

    alive: StorageWeakRef  # Kept, so that no other storage can take this one's identity.
    is_default: bool
    roots: frozenset[tuple[int, int]]


def _is_whole(tensor: torch.Tensor) -> bool:
    return tensor.numel() * tensor.dtype.itemsize >= tensor.untyped_storage().nbytes()


class Provenance:
    """Roots are followed only on request, since they cost time and only `only=` needs them."""

    def __init__(self, follows_roots: bool = False) -> None:
        self._origins: dict[int, Origin] = {}
        self._follows_roots = follows_roots
        self._writes = 0
        self.has_inputs = False  # Whether a tensor was read that nothing here has written.
        self._codes: dict[int, CodeType] = {}  # By identity, since hashing code is slow.
        self._ran: dict[tuple[str, type], bool] = {}  # Whether each method is a default.
        self._ran_on = weakref.WeakValueDictionary[tuple[str, int], nn.Module]()

    def _is_in_a_default(self) -> bool:
        """By the innermost init method on the stack. All of them are noted as having run."""
        innermost = None
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if is_init_name(name := (code := frame.f_code).co_name):
                subject = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
                self._codes[id(code)] = code
                if (method := (name, type(subject))) not in self._ran:
                    self._ran[method] = _is_a_layers_default(*method)
                innermost = innermost or method
                if isinstance(subject, nn.Module):
                    self._ran_on[name, id(subject)] = subject
            frame = frame.f_back
        return innermost is not None and self._ran[innermost]

    def note(
        self, sources: Sequence[torch.Tensor], targets: Sequence[torch.Tensor], is_copy: bool
    ) -> None:
        """For one operation, which has read `sources` and written `targets`."""
        is_default = self._is_in_a_default() or (is_copy and self.of(sources[0]).is_default)
        self.has_inputs |= not all(self.was_written(s) or not s.numel() for s in sources)
        for target in targets:
            storage, roots = target.untyped_storage(), set[tuple[int, int]]()
            if self._follows_roots:
                self._writes += 1
                roots = {root for source in sources for root in self.of(source).roots}
                roots = roots or {(storage._cdata, self._writes)}
                roots |= set() if _is_whole(target) else self.of(target).roots
            self._origins[storage._cdata] = Origin(
                StorageWeakRef(storage), is_default, frozenset(roots)
            )

    def of(self, tensor: torch.Tensor) -> Origin:
        """A tensor that was made before the trace is its own root."""
        storage = tensor.untyped_storage()
        return self._origins.get(storage._cdata) or Origin(
            StorageWeakRef(storage), False, frozenset({(storage._cdata, 0)})
        )

    def was_written(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage()._cdata in self._origins

    def ran(self, code: CodeType | None) -> bool:
        return id(code) in self._codes

    def ran_on(self, name: str, module: nn.Module) -> bool:
        return (name, id(module)) in self._ran_on

    def ran_on_any(self, name: str, kind: type) -> bool:
        return any(name == ran and issubclass(subject, kind) for ran, subject in self._ran)

"""Which code last wrote each storage during a trace, and from which other storages."""

import enum
import functools
import os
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
_PYTORCH = os.path.dirname(torch.__file__) + os.sep


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+", name)]


def is_init_name(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & _VERBS and words & _NOUNS)


class Writer(enum.Enum):
    PYTORCH = "the default init of a module of torch.nn"
    PLACEHOLDER = "a constant, or nothing, outside any init method"
    AUTHOR = "any other code"


@functools.lru_cache(1 << 12)
def _role(name: str, file: str) -> Writer | None:
    if not is_init_name(name):
        return None
    return Writer.PYTORCH if file.startswith(_PYTORCH) else Writer.AUTHOR


class Origin(NamedTuple):
    """Of one storage's values.

    Attributes:
        roots: One for each write that owed nothing to any tensor, and that these values depend on.
            Each is the storage that it wrote to, and a serial number.
    """

    alive: StorageWeakRef  # Kept, so that no other storage can take this one's identity.
    writer: Writer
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
        self._ran: set[tuple[str, type]] = set()
        self._ran_on = weakref.WeakValueDictionary[tuple[str, int], nn.Module]()

    def _note_call(self, code: CodeType, frame: FrameType) -> None:
        subject = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        self._ran.add((code.co_name, type(subject)))
        if isinstance(subject, nn.Module):
            self._ran_on[code.co_name, id(subject)] = subject

    def _caller(self) -> Writer | None:
        """Whose the innermost init method on the stack is. All of them are noted as having run."""
        found = None
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            code = frame.f_code
            if role := _role(code.co_name, code.co_filename):
                found = found or role
                if role is Writer.AUTHOR:
                    self._note_call(code, frame)
            frame = frame.f_back
        return found

    def note(
        self, kind: str, sources: Sequence[torch.Tensor], targets: Sequence[torch.Tensor]
    ) -> None:
        """`kind` is "constant", "copy" or anything else, and `sources` are the tensors read."""
        caller = self._caller()
        self.has_inputs |= not all(self.was_written(s) or not s.numel() for s in sources)
        if kind == "copy":
            writer = self.of(sources[0]).writer
        elif caller is None and kind == "constant":
            writer = Writer.PLACEHOLDER
        else:
            writer = caller or Writer.AUTHOR
        for target in targets:
            storage, roots = target.untyped_storage(), set[tuple[int, int]]()
            if self._follows_roots:
                self._writes += 1
                roots = {root for source in sources for root in self.of(source).roots}
                roots = roots or {(storage._cdata, self._writes)}
                roots |= set() if _is_whole(target) else self.of(target).roots
            self._origins[storage._cdata] = Origin(
                StorageWeakRef(storage), writer, frozenset(roots)
            )

    def of(self, tensor: torch.Tensor) -> Origin:
        """A tensor that was made before the trace is its own root."""
        storage = tensor.untyped_storage()
        return self._origins.get(storage._cdata) or Origin(
            StorageWeakRef(storage), Writer.AUTHOR, frozenset({(storage._cdata, 0)})
        )

    def was_written(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage()._cdata in self._origins

    def ran_on(self, name: str, module: nn.Module) -> bool:
        return (name, id(module)) in self._ran_on

    def ran_on_any(self, name: str, kind: type = object) -> bool:
        return any(name == ran and issubclass(subject, kind) for ran, subject in self._ran)

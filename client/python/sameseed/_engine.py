"""The embedded engine, and the interface that it shares with servers."""

import functools
import os
from collections.abc import Sequence
from typing import Protocol

from sameseed import _core
from sameseed.errors import InputError

_threads: int | None = None


class Generator(Protocol):
    """Somewhere that tasks are generated."""

    def fill(self, tasks: Sequence[_core.Task], addresses: Sequence[int], /) -> None: ...

    def checksums(self, tasks: Sequence[_core.Task], /) -> list[tuple[int, int]]: ...


def set_threads(threads: int | None) -> None:
    """Sets how many threads generate, which never changes a bit.

    None restores the default: the processors or the container's quota, shared among the ranks that
    torchrun started on this machine.
    """
    global _threads
    if threads is not None and threads not in range(1, 1025):
        raise InputError(f"threads: {threads!r} is not a whole number from 1 to 1024")
    _threads = threads and int(threads)
    _engine_of.cache_clear()


@functools.cache
def _engine_of(process: int) -> _core.Engine:
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = _core.default_threads() // max(int(ranks) if ranks.isdecimal() else 1, 1)
    return _core.Engine.create(_threads or min(max(share, 1), 1024))


def engine() -> _core.Engine:
    return _engine_of(os.getpid())  # A forked child must not share its parent's GPU state.

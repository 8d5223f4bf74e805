"""Memory for tensors that have no values, and whether anything has touched it."""

import contextlib
import ctypes
import functools
import math
import mmap
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

LEAST_RESERVED = 1 << 16  # Bytes.

_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0  # macOS never reserves swap.
_PAGES = "_sameseed_pages"  # The attribute of a reserved storage that holds its mapping.

_mincore = ctypes.CDLL(None).mincore
_mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p


def _mapping(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    # Otherwise a write to one tensor could bring in the pages of its neighbour.
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The kernel may have no huge pages.
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    return pages


def _is_resident(pages: mmap.mmap) -> bool:
    """The kernel maps a page when it is first read or written, by whatever means."""
    flags = np.zeros(-(-len(pages) // mmap.PAGESIZE), np.uint8)
    _mincore(ctypes.addressof(ctypes.c_char.from_buffer(pages)), len(pages), flags.ctypes.data)
    return bool(flags.max() & 1)


@functools.cache
def _kernel_tells() -> bool:
    """Some sandboxes call every page resident."""
    return not _is_resident(_mapping(LEAST_RESERVED))


def reserve(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """A real CPU tensor whose pages are never touched, and so take no memory.

    On the meta device, Transformers and others would skip their init code.
    """
    count = math.prod(shape)
    if count * dtype.itemsize < LEAST_RESERVED:
        return torch.empty(shape, dtype=dtype, device="cpu")
    pages = _mapping(count * dtype.itemsize)
    storage = torch.frombuffer(pages, dtype=dtype).untyped_storage()
    setattr(storage, _PAGES, pages)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape)


def is_reserved(storage: torch.UntypedStorage) -> bool:
    return hasattr(storage, _PAGES)


def is_unused(storage: torch.UntypedStorage) -> bool:
    """Whether it is reserved, and we have never given it values."""
    return getattr(storage, _PAGES, None) is not None


def mark_used(storage: torch.UntypedStorage) -> None:
    if is_reserved(storage):
        setattr(storage, _PAGES, None)


def flat(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _checksum(storage: torch.UntypedStorage) -> int | None:
    if is_unused(storage):
        return None
    # Handing the memory itself to NumPy would forbid resizing it.
    return zlib.crc32(flat(storage, torch.uint8).to("cpu", copy=True).numpy())


@dataclass(frozen=True)
class Seal:
    """Shows any later access to unused memory, and any later change to other memory."""

    address: int
    checksum: int | None

    @classmethod
    def of(cls, storage: torch.UntypedStorage) -> "Seal":
        return cls(storage.data_ptr(), _checksum(storage))

    def is_broken(self, storage: torch.UntypedStorage) -> bool:
        if storage.data_ptr() != self.address:  # As resize_ and share_memory_ leave it.
            return False
        if self.checksum is None:
            return _kernel_tells() and _is_resident(getattr(storage, _PAGES))
        return _checksum(storage) != self.checksum

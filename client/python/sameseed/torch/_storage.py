"""What each storage holds during a trace: real values, or formulas for values never computed.

Init code writes through views, .data and copies, so it is storages that are followed, not tensors.
"""

import math
import mmap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch

from sameseed.torch._formula import UNSET, Constant, Draw, Formula, Unknown

# The most elements of a storage that are really computed, when init code is deterministic.
MOST_COMPUTED = 1 << 24

_LEAST_RESERVED = 1 << 16  # Bytes.
_MAP_NORESERVE = 0x4000

Segment = tuple[int, int, Formula]  # A range of a storage's elements, and what they hold.


def reserve(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """A real CPU tensor whose pages are never touched, and so take no memory.

    On the meta device, Transformers and others would skip their init code.
    """
    count = math.prod(shape)
    if count * dtype.itemsize < _LEAST_RESERVED:
        return torch.empty(shape, dtype=dtype, device="cpu")
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    flat = torch.frombuffer(mmap.mmap(-1, count * dtype.itemsize, flags), dtype=dtype)
    return torch.empty(0, dtype=dtype, device="cpu").set_(flat.untyped_storage(), 0, shape)


def _extent(tensor: torch.Tensor) -> tuple[int, int, bool]:
    """The range of its storage that a tensor lies in, and whether it fills that range."""
    begin, span, dense = tensor.storage_offset(), 1, True
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1:
            dense &= stride == span
            span += stride * (size - 1)
    return begin, begin + span, dense


def _cut(segments: list[Segment], begin: int, end: int) -> list[Segment]:
    parts = []
    for first, last, formula in segments:
        a, b = max(first, begin), min(last, end)
        if a >= b:
            continue
        if isinstance(formula, Draw) and (a, b) != (first, last):
            if formula.layout or formula.family not in ("uniform", "normal"):
                formula = Unknown(f"it is part of a rearranged or {formula.family} tensor")
            else:
                start = formula.span[0] - first
                formula = replace(formula, span=(start + a, start + b))
        parts.append((a, b, formula))
    return parts


def _as_held(formula: Formula, dtype: torch.dtype) -> Formula:
    if not isinstance(formula, Constant) or formula.value in (0, 1):
        return formula
    wide = torch.float64 if isinstance(formula.value, float) else None
    return Constant(torch.tensor(formula.value, dtype=wide, device="cpu").to(dtype).item())


@dataclass
class _State:
    storage: torch.UntypedStorage  # Kept, so that no other storage can take its identity.
    dtype: torch.dtype
    segments: list[Segment]


class Storages:
    """A storage that is not listed here holds real values."""

    def __init__(self) -> None:
        self._states: dict[int, _State] = {}

    def _state(self, tensor: torch.Tensor) -> _State | None:
        return self._states.get(tensor.untyped_storage()._cdata) if tensor.numel() else None

    def is_real(self, tensor: torch.Tensor) -> bool:
        return self._state(tensor) is None

    def whole_draw(self, tensor: torch.Tensor) -> Draw | None:
        """The one draw that fills a tensor's storage, however the tensor views it."""
        state = self._state(tensor)
        formula = state.segments[0][2] if state and len(state.segments) == 1 else None
        return formula if isinstance(formula, Draw) else None

    def read(self, tensor: torch.Tensor) -> list[Segment]:
        """What a tensor holds, by its elements in row-major order; [] for a real pattern."""
        state = self._state(tensor)
        if state is None:
            first = tensor.flatten()[:1]
            uniform = tensor.numel() and bool((tensor == first).all())
            return [(0, tensor.numel(), Constant(first.item()))] if uniform else []
        begin, end, dense = _extent(tensor)
        segments = [(a - begin, b - begin, f) for a, b, f in _cut(state.segments, begin, end)]
        formula = next((f for *_, f in segments if isinstance(f, Unknown)), segments[0][2])
        if tensor.dtype != state.dtype:
            formula = Unknown(f"its bits are reinterpreted as {tensor.dtype}")
        elif tensor.is_contiguous():
            return segments
        elif isinstance(formula, Draw) and dense and len(segments) == 1:
            formula = replace(formula, layout=(*formula.layout, tensor.shape, tensor.stride()))
        elif not isinstance(formula, Unknown) and (isinstance(formula, Draw) or len(segments) > 1):
            formula = Unknown("it is a broadcast or strided view of random values")
        return [(0, tensor.numel(), formula)]

    def write(self, tensor: torch.Tensor, segments: list[Segment], operation: str) -> None:
        """Records that a tensor now holds `segments`, by its own elements in row-major order."""
        if not tensor.numel():
            return
        storage = tensor.untyped_storage()
        size = storage.nbytes() // tensor.dtype.itemsize
        state = self._state(tensor)
        begin, end, dense = _extent(tensor)
        if dense and (begin, end) == (0, size):
            old = []
        elif state is not None and state.dtype == tensor.dtype:
            old = state.segments
        else:
            old = [(0, size, self._summary(tensor, operation))]
        if not tensor.is_contiguous():
            formula = segments[0][2]
            if not isinstance(formula, Unknown) and not (dense and len(segments) == 1):
                formula = Unknown(f"{operation} writes a strided part of it")
            elif isinstance(formula, Draw):
                formula = replace(formula, layout=(*formula.layout, "into", tensor.stride()))
            segments = [(0, end - begin, formula)]
        new = [(a + begin, b + begin, _as_held(f, tensor.dtype)) for a, b, f in segments]
        merged = [*_cut(old, 0, begin), *new, *_cut(old, end, size)]
        self._states[storage._cdata] = _State(storage, tensor.dtype, merged)
        # Some reads bypass the dispatcher. They then meet true values, or ones that are noticed.
        if storage.nbytes() < _LEAST_RESERVED:
            if all(isinstance(formula, Constant) for *_, formula in merged):
                self.realize(tensor)
            else:
                _flat(storage, tensor.dtype).fill_(poison(tensor.dtype))

    def _summary(self, tensor: torch.Tensor, operation: str) -> Formula:
        """A formula for real values that are about to be mixed with random ones."""
        if self.is_real(tensor):
            flat = _flat(tensor.untyped_storage(), tensor.dtype)
            if bool((flat == flat[0]).all()):
                return Constant(flat[0].item())
            if bool(flat.isnan().all()):
                return UNSET
        return Unknown(f"{operation} writes random values among computed ones")

    def realize(self, tensor: torch.Tensor) -> bool:
        """Really computes a storage that holds nothing random, and says whether it is now real.

        What nothing has initialized becomes NaN, or the least integer, so that it is noticed later.
        """
        state = self._state(tensor)
        if state is None:
            return True
        known = all(isinstance(f, Constant) or f is UNSET for *_, f in state.segments)
        if not known or state.segments[-1][1] > MOST_COMPUTED:
            return False
        flat = _flat(state.storage, state.dtype)
        for begin, end, formula in state.segments:
            flat[begin:end] = (
                formula.value if isinstance(formula, Constant) else poison(state.dtype)
            )
        del self._states[state.storage._cdata]
        return True

    def settle(self, unwanted: Iterable[torch.Tensor]) -> None:
        """Computes the constants that init code has left elsewhere, such as in a cache."""
        skipped = {tensor.untyped_storage()._cdata for tensor in unwanted}
        for key, state in list(self._states.items()):
            constant = all(isinstance(formula, Constant) for *_, formula in state.segments)
            if constant and key not in skipped and torch._C._storage_Use_Count(key) > 1:
                self.realize(_flat(state.storage, state.dtype))


def poison(dtype: torch.dtype) -> float:
    if dtype.is_floating_point or dtype.is_complex:
        return math.nan
    return 0 if dtype == torch.bool else torch.iinfo(dtype).min + dtype.is_signed


def is_poisoned(values: torch.Tensor) -> bool:
    if values.dtype.is_floating_point or values.dtype.is_complex:
        return bool(values.isnan().any())
    return values.dtype.is_signed and bool((values == poison(values.dtype)).any())


def _flat(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage)

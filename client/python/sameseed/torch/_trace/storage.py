"""What each storage holds during a trace: real values, or formulas for values never computed.

Init code writes through views, .data and copies, so it is storages that are followed, not tensors.
"""

import math
import mmap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from sameseed._core import IndexMap
from sameseed._tracing.formula import UNSET, Computed, Constant, Formula, Piece, Unknown
from sameseed._tracing.pieces import identity, on_sources, overlaid, through, view_map, whole

# The most elements of a storage that are computed when their formulas would do as well.
MOST_COMPUTED = 1 << 24

_LEAST_RESERVED = 1 << 16  # Bytes.
_MAP_NORESERVE = 0x4000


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


def _as_held(held: Piece, dtype: torch.dtype) -> Piece:
    formula = held.formula
    if isinstance(formula, Computed) and formula.values.dtype != dtype:
        return held._replace(formula=Computed(formula.values.to(dtype)))
    if not isinstance(formula, Constant) or formula.value in (0, 1):
        return held
    wide = torch.float64 if isinstance(formula.value, float) else None
    rounded = torch.tensor(formula.value, dtype=wide, device="cpu").to(dtype).item()
    return held._replace(formula=Constant(rounded))


def _snapshot(tensor: torch.Tensor) -> Formula:
    """Of real values, which may change later."""
    first = tensor[(0,) * tensor.dim()]
    if bool((tensor == first).all()):
        return Constant(first.item())
    return Computed(tensor.detach().clone(memory_format=torch.contiguous_format).view(-1))


def _map_of(tensor: torch.Tensor) -> IndexMap:
    if tensor.is_contiguous():
        return IndexMap(tensor.storage_offset(), 0, [(tensor.numel(), 1, 1)])
    return view_map(tensor.storage_offset(), tensor.shape, tensor.stride())


def values_of(held: Piece, formula: Computed) -> torch.Tensor:
    """A piece's values, along its own axes."""
    sizes, strides = ([axis[k] for axis in held.map.axes] for k in (0, 1))
    return formula.values.as_strided(sizes, strides, held.map.source)


@dataclass
class _State:
    storage: torch.UntypedStorage  # Kept, so that no other storage can take its identity.
    dtype: torch.dtype
    pieces: list[Piece]

    @property
    def size(self) -> int:
        return self.storage.nbytes() // self.dtype.itemsize


class Storages:
    """A storage that is not listed here holds real values.

    What nothing has initialized is made NaN, or the least integer, so that it is noticed later.
    With `other_poison` it is not, which tells that from a NaN that the model means.
    """

    def __init__(self, other_poison: bool = False) -> None:
        self._states: dict[int, _State] = {}
        self._other_poison = other_poison

    def _state(self, tensor: torch.Tensor) -> _State | None:
        return self._states.get(tensor.untyped_storage()._cdata) if tensor.numel() else None

    def _poison(self, dtype: torch.dtype) -> float:
        return 3 if self._other_poison and poison(dtype) != 0 else poison(dtype)

    def is_real(self, tensor: torch.Tensor) -> bool:
        return self._state(tensor) is None

    def read(self, tensor: torch.Tensor) -> list[Piece]:
        """What a tensor holds, by its elements in row-major order."""
        state, count = self._state(tensor), tensor.numel()
        if state is None:
            return whole(count, _snapshot(tensor)) if count else []
        if tensor.dtype != state.dtype:
            return whole(count, Unknown(f"its bits are reinterpreted as {tensor.dtype}"))
        if count == state.size and tensor.is_contiguous():
            return state.pieces
        if len(state.pieces) == 1 and isinstance(state.pieces[0].formula, Constant | Unknown):
            return whole(count, state.pieces[0].formula)
        if not on_sources(view := _map_of(tensor)).is_nested:
            return whole(count, Unknown("it is an overlapping view of random values"))
        return through(state.pieces, view)

    def write(self, tensor: torch.Tensor, pieces: list[Piece], operation: str) -> None:
        """Records that a tensor now holds `pieces`, by its own elements in row-major order."""
        if not (count := tensor.numel()):
            return
        storage = tensor.untyped_storage()
        state = _State(storage, tensor.dtype, [_as_held(held, tensor.dtype) for held in pieces])
        if count != state.size or not tensor.is_contiguous():
            place, new = _map_of(tensor).inverse(), state.pieces
            if not place.is_nested:
                span = place.end - place.target
                new = whole(span, Unknown(f"{operation} writes to an overlapping view of it"))
                place = IndexMap(0, place.target, identity(span).axes)
            old = [] if place.size == state.size else self.read(_flat(storage, tensor.dtype))
            state.pieces = overlaid(old, new, place)
        self._states[storage._cdata] = state
        # Some reads bypass the dispatcher. They then meet true values, or ones that are noticed.
        small = storage.nbytes() < _LEAST_RESERVED
        if small and all(isinstance(held.formula, Constant) for held in state.pieces):
            self.realize(tensor)
        elif any(isinstance(held.formula, Computed) for held in pieces) and self.realize(tensor):
            return
        elif small:
            _flat(storage, tensor.dtype).fill_(self._poison(tensor.dtype))

    def is_fixed(self, tensor: torch.Tensor, most: float = math.inf) -> bool:
        """Whether its storage holds nothing random, and is real or can be made so within `most`."""
        state = self._state(tensor)
        if state is None:
            return True
        for held in state.pieces:
            if held.formula is UNSET:
                most = min(most, MOST_COMPUTED)
            elif not isinstance(held.formula, Constant | Computed):
                return False
        return state.size <= most

    def realize(self, tensor: torch.Tensor, most: float = math.inf) -> bool:
        """Really computes a storage that is_fixed, and says whether it is now real."""
        if not self.is_fixed(tensor, most):
            return False
        if (state := self._state(tensor)) is None:
            return True
        flat = _flat(state.storage, state.dtype)
        for held in state.pieces:
            sizes, strides = ([axis[k] for axis in held.map.axes] for k in (0, 2))
            view, formula = flat.as_strided(sizes, strides, held.begin), held.formula
            if isinstance(formula, Computed):
                view.copy_(values_of(held, formula))
            else:
                view.fill_(
                    formula.value if isinstance(formula, Constant) else self._poison(state.dtype)
                )
        del self._states[state.storage._cdata]
        return True

    def realize_all(self, tensors: Sequence[torch.Tensor]) -> bool:
        """All of them, or else none."""
        return all(map(self.is_fixed, tensors)) and all(map(self.realize, tensors))

    def settle(self, unwanted: Iterable[torch.Tensor]) -> None:
        """Computes the constants that init code has left elsewhere, such as in a cache."""
        skipped = {tensor.untyped_storage()._cdata for tensor in unwanted}
        for key, state in list(self._states.items()):
            constant = all(isinstance(held.formula, Constant) for held in state.pieces)
            if constant and key not in skipped and torch._C._storage_Use_Count(key) > 1:
                self.realize(_flat(state.storage, state.dtype), MOST_COMPUTED)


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

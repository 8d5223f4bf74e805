"""What each storage holds during a trace: real values, or formulas for values never computed.

Init code writes through views, .data and copies, so it is storages that are followed, not tensors.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from sameseed._arrays import tensor as generated
from sameseed._core import IndexMap
from sameseed._tracing.formula import (
    UNSET,
    Computed,
    Constant,
    Draw,
    Formula,
    Patch,
    Unknown,
    describe,
)
from sameseed._tracing.patches import identity, on_sources, overlaid, through, view_map, whole
from sameseed.torch._trace import pages
from sameseed.torch._trace.pages import Seal, flat

# The most elements of a storage that are computed when their formulas would do as well.
MOST_COMPUTED = 1 << 24

_SIGNED = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def _as_held(held: Patch, dtype: torch.dtype) -> Patch:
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


def values_of(held: Patch, formula: Computed) -> torch.Tensor:
    """A patch's values, along its own axes."""
    sizes, strides = ([axis[k] for axis in held.map.axes] for k in (0, 1))
    return formula.values.as_strided(sizes, strides, held.map.source)


@dataclass
class _State:
    storage: torch.UntypedStorage  # Kept, so that no other storage can take its identity.
    dtype: torch.dtype
    patches: list[Patch]
    seal: Seal

    @property
    def size(self) -> int:
        return self.storage.nbytes() // self.dtype.itemsize

    @property
    def is_random(self) -> bool:
        formulas = (held.formula for held in self.patches)
        return any(isinstance(f, Draw | Unknown) and f is not UNSET for f in formulas)


# What earlier traces knew of the storages that outlived them, as in a cache of the init code's.
_left: dict[int, tuple[StorageWeakRef, torch.dtype, list[Patch], Seal]] = {}


class Storages:
    """A storage that is not listed here holds real values.

    What nothing has initialized is made NaN, or the least integer, so that it is noticed later.
    With `other_poison` it is not, which tells that from a NaN that the model means.
    """

    def __init__(self, other_poison: bool = False) -> None:
        self._states: dict[int, _State] = {}
        self._other_poison = other_poison
        self._bypassed: dict[int, torch.UntypedStorage] = {}
        self._adopted: set[int] = set()
        for key in [key for key, (alive, *_) in list(_left.items()) if alive.expired()]:
            _left.pop(key, None)

    def _state(self, tensor: torch.Tensor) -> _State | None:
        if not tensor.numel():
            return None
        storage = tensor.untyped_storage()
        if (left := _left.pop(storage._cdata, None)) and not left[3].is_broken(storage):
            self._states[storage._cdata] = _State(storage, *left[1:])
            self._adopted.add(storage._cdata)
        return self._states.get(storage._cdata)

    def _poison(self, dtype: torch.dtype) -> float:
        return 3 if self._other_poison and poison(dtype) != 0 else poison(dtype)

    def is_real(self, tensor: torch.Tensor) -> bool:
        return self._state(tensor) is None

    def read(self, tensor: torch.Tensor) -> list[Patch]:
        """What a tensor holds, by its elements in row-major order."""
        state, count = self._state(tensor), tensor.numel()
        if state is None:
            return whole(count, _snapshot(tensor)) if count else []
        if tensor.dtype != state.dtype:
            return whole(count, Unknown(f"its bits are reinterpreted as {tensor.dtype}"))
        if count == state.size and tensor.is_contiguous():
            return state.patches
        if len(state.patches) == 1 and isinstance(state.patches[0].formula, Constant | Unknown):
            return whole(count, state.patches[0].formula)
        if not on_sources(view := _map_of(tensor)).is_nested:
            return whole(count, Unknown("it is an overlapping view of random values"))
        return through(state.patches, view)

    def write(self, tensor: torch.Tensor, patches: list[Patch], operation: str) -> None:
        """Records that a tensor now holds `patches`, by its own elements in row-major order."""
        if not (count := tensor.numel()):
            return
        storage, before = tensor.untyped_storage(), self._state(tensor)
        size = storage.nbytes() // tensor.dtype.itemsize
        new = [_as_held(held, tensor.dtype) for held in patches]
        if count != size or not tensor.is_contiguous():
            place = _map_of(tensor).inverse()
            if not place.is_nested:
                span = place.end - place.target
                new = whole(span, Unknown(f"{operation} writes to an overlapping view of it"))
                place = IndexMap(0, place.target, identity(span).axes)
            old = [] if place.size == size else self.read(flat(storage, tensor.dtype))
            new = overlaid(old, new, place)
        seal = before.seal if before else self._sealed(storage, tensor.dtype)
        self._states[storage._cdata] = _State(storage, tensor.dtype, new, seal)
        # Some reads bypass the dispatcher. They then meet true values, or ones that are noticed.
        small = storage.nbytes() < pages.LEAST_RESERVED
        if (small and all(isinstance(held.formula, Constant) for held in new)) or any(
            isinstance(held.formula, Computed) for held in patches
        ):
            self.realize(tensor)

    def _sealed(self, storage: torch.UntypedStorage, dtype: torch.dtype) -> Seal:
        """For a storage whose values are formulas from now on."""
        is_ours = pages.is_reserved(storage) or storage.nbytes() < pages.LEAST_RESERVED
        if is_ours and not pages.is_unused(storage):
            values = flat(storage, dtype)
            if dtype.is_floating_point and dtype.itemsize > 1 and not self._other_poison:
                # A signalling NaN, which any arithmetic turns into another.
                values.fill_(math.inf).view(_SIGNED[dtype.itemsize]).add_(1)
            else:
                values.fill_(self._poison(dtype))
        return Seal.of(storage)

    def _inspect(self, state: _State) -> None:
        if state.seal.is_broken(state.storage):
            self._bypassed[state.storage._cdata] = state.storage

    def bypassed(self) -> set[int]:
        """The storages with no values that were read or written without the recorder seeing it."""
        for state in self._states.values():
            self._inspect(state)
        return set(self._bypassed)

    def is_fixed(self, tensor: torch.Tensor, most: float = math.inf) -> bool:
        """Whether its storage holds nothing random, and is real or can be made so within `most`."""
        state = self._state(tensor)
        if state is None:
            return True
        for held in state.patches:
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
        self._inspect(state)
        self._fill(state)
        del self._states[state.storage._cdata]
        return True

    def _fill(self, state: _State) -> None:
        values = flat(state.storage, state.dtype)
        pages.mark_used(state.storage)
        for held in state.patches:
            sizes, strides = ([axis[k] for axis in held.map.axes] for k in (0, 2))
            view, formula = values.as_strided(sizes, strides, held.begin), held.formula
            if isinstance(formula, Computed):
                view.copy_(values_of(held, formula))
            elif isinstance(formula, Constant):
                view.fill_(formula.value)
            elif (drawn := _some_values(formula, sizes)) is not None:
                view.copy_(drawn)
            else:
                view.fill_(self._poison(state.dtype))

    def realize_all(self, tensors: Sequence[torch.Tensor]) -> bool:
        """All of them, or else none."""
        return all(map(self.is_fixed, tensors)) and all(map(self.realize, tensors))

    def is_random(self, tensor: torch.Tensor) -> bool:
        formulas = [] if self.is_real(tensor) else [held.formula for held in self.read(tensor)]
        return any(isinstance(f, Draw | Unknown) and f is not UNSET for f in formulas)

    def kept_elsewhere(self, known: Iterable[torch.Tensor]) -> list[int]:
        """The random storages that some tensor besides these is a view of."""
        views = {
            view._cdata: view.untyped_storage()._cdata
            for tensor in known
            if self._state(tensor)
            for view in (tensor, tensor._base)
            if view is not None
        }
        counts = Counter(views.values())
        return [
            key
            for key, state in self._states.items()
            if torch._C._storage_Use_Count(key) > 1 + counts[key] and state.is_random
        ]

    def settle(self, unwanted: Iterable[torch.Tensor], kept: Iterable[int]) -> None:
        """Gives values to what the init code has left outside the model, such as in a cache.

        Those are the constants that are not `unwanted`, and the random storages that are `kept`.
        """
        skipped, kept = {tensor.untyped_storage()._cdata for tensor in unwanted}, set(kept)
        for key, state in list(self._states.items()):
            if torch._C._storage_Use_Count(key) == 1:
                continue
            is_constant = all(isinstance(held.formula, Constant) for held in state.patches)
            if is_constant and key not in skipped and state.size <= MOST_COMPUTED:
                self.realize(flat(state.storage, state.dtype))
                continue
            if key in kept and key not in self._adopted and state.size <= MOST_COMPUTED:
                self._fill(state)
                state.seal = Seal.of(state.storage)
            _left[key] = StorageWeakRef(state.storage), state.dtype, state.patches, state.seal


def _some_values(formula: Formula, shape: Sequence[int]) -> torch.Tensor | None:
    """From a draw's distribution, for code that uses the tensor after the trace."""
    if not isinstance(formula, Draw) or formula.family == "orthogonal":
        return None
    if isinstance(described := describe(formula), Unknown):
        return None
    (init, then), seed = described, torch.initial_seed()
    return torch.from_numpy(generated(init, shape, seed=seed, stream=formula.number, then=then))


def poison(dtype: torch.dtype) -> float:
    if dtype.is_floating_point or dtype.is_complex:
        return math.nan
    return 0 if dtype == torch.bool else torch.iinfo(dtype).min + dtype.is_signed


def is_poisoned(values: torch.Tensor) -> bool:
    if values.dtype.is_floating_point or values.dtype.is_complex:
        return bool(values.isnan().any())
    return values.dtype.is_signed and bool((values == poison(values.dtype)).any())

"""Which tensors a trace describes when it is limited by `only=`."""

from collections import defaultdict
from collections.abc import Sequence

from sameseed import _core
from sameseed._tracing.formula import Unknown
from sameseed.errors import InputError
from sameseed.torch._adapters.held import Held
from sameseed.torch._trace.provenance import Provenance
from sameseed.torch._trace.storage import Storages


def choose(
    tensors: Sequence[Held], globs: Sequence[str], storages: Storages, provenance: Provenance
) -> tuple[list[Held], list[str]]:
    """The tensors to describe, and the names that match but are made from those that do not."""
    matching = set(_core.matching(globs, [held.name for held in tensors]))
    if not matching:
        raise InputError(f"only: no tensor of the model matches {', '.join(map(repr, globs))}")
    places = {held.place for held in tensors if held.name in matching}

    def is_plain(held: Held) -> bool:
        """Whether it is one draw or constant, or a copy of one, and not a result of any."""
        patches = [] if storages.is_real(held.tensor) else storages.read(held.tensor)
        is_known = not any(isinstance(each.formula, Unknown) for each in patches)
        return is_known and len(provenance.of(held.tensor).roots) == 1

    # For each root of the other tensors, whether any of them has it plainly.
    loaded: dict[tuple[int, int], bool] = defaultdict(bool)
    for held in tensors:
        for root in () if held.place in places else provenance.of(held.tensor).roots:
            loaded[root] |= is_plain(held)

    def is_derived(held: Held) -> bool:
        own = held.tensor.untyped_storage()._cdata
        shared = [r for r in provenance.of(held.tensor).roots if r in loaded and r[0] != own]
        return any(loaded[root] or not is_plain(held) for root in shared)

    chosen = [held for held in tensors if held.place in places]
    derived = {held.name for held in chosen if is_derived(held)}
    kept = [held for held in chosen if held.name not in derived]
    return kept, [held.name for held in chosen if held.name in derived]

"""Undoing a layout: which elements of its tensors to hash, to get the manifest's checksums."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sameseed import _core
from sameseed._core import IndexMap
from sameseed._tracing.patches import identity, on_sources
from sameseed.errors import InputError


class Probe(NamedTuple):
    """Some elements of one of a layout's tensors, hashed at their places in the manifest's.

    The probes of a source that repeat nothing hold each of its elements once.
    """

    holder: str
    source: _core.Plan
    maps: list[IndexMap]  # From the source's indices to the holder's.
    repeats: "Probe | None" = None  # The same elements, where the layout first has them.


def cut(first: IndexMap, second: IndexMap, name: str) -> tuple[list[IndexMap], list[IndexMap]]:
    if (pieces := first.compose(second)) is None:
        raise InputError(f"{name}: the layout cuts it into too many strided pieces to undo")
    return pieces


def _one_by_one(where: IndexMap) -> Iterator[IndexMap]:
    """A map for each time that this one repeats its sources."""
    moving = [axis for axis in where.axes if axis[1]]
    offsets = [range(0, size * step, step) for size, stride, step in where.axes if not stride]
    for each in itertools.product(*offsets):
        yield IndexMap(where.source, where.target + sum(each), moving)


def _with_repeats(source: _core.Plan, places: list[Probe]) -> Iterator[Probe]:
    left = [identity(math.prod(source.shape))]
    firsts: list[tuple[str, IndexMap]] = []
    for holder, _, maps, _ in places:
        for where in itertools.chain(*map(_one_by_one, maps)):
            for other, earlier in firsts:
                if again := cut(on_sources(earlier), where, holder)[0]:
                    same = [m for each in again for m in cut(on_sources(each), earlier, other)[0]]
                    yield Probe(holder, source, again, Probe(other, source, same))
            divided = [cut(each, where, holder) for each in left]
            left = [each for _, rest in divided for each in rest]
            if fresh := [each for through, _ in divided for each in through]:
                firsts += [(holder, each) for each in fresh]
                yield Probe(holder, source, fresh)


def probes_of(arranged: Iterable[_core.Plan]) -> Iterator[Probe]:
    """For all the tensors of a layout, ties once."""
    by_source = defaultdict(list)
    for plan in arranged:
        for source, maps in zip(plan.operands, plan.operand_maps, strict=True):
            by_source[source.name].append(Probe(plan.name, source, maps))
    for places in by_source.values():
        source = places[0].source
        if sum(where.size for each in places for where in each.maps) == math.prod(source.shape):
            yield from places
        else:
            yield from _with_repeats(source, places)

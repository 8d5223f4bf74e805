"""Tensors' checksums from their shards', in one sum whose size does not grow with the ranks.

Say that R ranks hold each element. Three things are summed over all the shards of a tensor:

- a polynomial with one term for each element, which must come to R times the whole tensor's;
- each bit of a hash of the shard's box and share. All 64 sums are multiples of R only if each shard
  has R - 1 exact replicas, and so the distinct shards tile the tensor;
- each bit of the share. Divided by R, those sums give the XOR of the distinct shares.

Any other tensor, right or wrong, is `inspect`ed, which gathers its shards' reports.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sameseed import _core
from sameseed._judging.ranks import Counts, Ranks
from sameseed._plans import LONG_NAMES, Box, sizes_of

_PRIME = (1 << 61) - 1
_DTYPES = list(LONG_NAMES)

# A row of counts holds two numbers bit by bit, two byte by byte, and then four small ones.
_SHARE, _MARK, _WIDE, _SMALL = slice(0, 64), slice(64, 128), slice(128, 144), slice(144, 148)


class Term(NamedTuple):
    """What this rank found in one box of one tensor. A tensor goes by its row."""

    row: int
    dtype: str
    box: Box
    share: int
    is_doubted: bool = False


class Total(NamedTuple):
    dtype: str | None  # None if no rank holds the tensor, and empty if the ranks disagree.
    crc64: int | None  # None if it is doubted, or the counts do not prove it.


def _hash(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest(), "little")


@functools.lru_cache(1 << 12)
def _power(axis: int, index: int) -> int:
    return pow(_hash(axis), index, _PRIME)


def _cover(box: Iterable[tuple[int, int]]) -> int:
    """However a box is cut up, the covers of its pieces add up to its own."""
    return (
        math.prod(_power(a, end) - _power(a, begin) for a, (begin, end) in enumerate(box)) % _PRIME
    )


def count(rows: int, terms: Sequence[Term]) -> Counts:
    """This rank's part of the sum."""
    wide = np.zeros((len(terms), 4), "<u8")
    small = np.zeros((len(terms), 4), np.int32)
    for index, (_, dtype, box, share, is_doubted) in enumerate(terms):
        if elements := math.prod(sizes_of(box)):
            wide[index] = share, _hash((*box, share)), elements, _cover(box)
        number = _DTYPES.index(dtype)
        small[index] = 1, number, number**2, is_doubted
    octets = wide.view(np.uint8)
    lanes = np.hstack([np.unpackbits(octets[:, :16], axis=1), octets[:, 16:], small])
    counts = np.zeros((rows, _SMALL.stop), np.int32)
    np.add.at(counts, np.array([term.row for term in terms], np.intp), lanes)
    return counts


def _total(shape: Sequence[int], counts: Counts) -> Total:
    terms, dtypes, squares, doubts = counts[_SMALL].tolist()
    if not terms or terms * squares != dtypes**2:
        return Total("" if terms else None, None)
    dtype, size = _DTYPES[dtypes // terms], math.prod(shape)
    if doubts or not size:
        return Total(dtype, None if doubts else 0)
    elements, cover = (
        sum(lane << 8 * place for place, lane in enumerate(lanes))
        for lanes in counts[_WIDE].reshape(2, 8).tolist()
    )
    replicas, rest = divmod(elements, size)
    if rest or not replicas or (cover - replicas * _cover((0, n) for n in shape)) % _PRIME:
        return Total(dtype, None)
    if (counts[: _MARK.stop] % replicas).any():
        return Total(dtype, None)
    bits = np.packbits(counts[_SHARE] // replicas & 1)
    return Total(dtype, int.from_bytes(bits.tobytes(), "little"))


def add_up(ranks: Ranks, shapes: Sequence[Sequence[int]], terms: Sequence[Term]) -> list[Total]:
    """One total for each shape, the same on every rank."""
    counts = ranks.sum(count(len(shapes), terms)) if shapes else []
    return [_total(shape, row) for shape, row in zip(shapes, counts, strict=True)]


class Inspection(NamedTuple):
    crc64: int
    problem: str  # A gap, an overlap or replicas that differ. If there is one, there is no CRC.
    doubts: dict[int, str]  # By rank, what it has found wrong with its own shards.


def inspect(
    ranks: Ranks, shape: Sequence[int], terms: Sequence[Term], doubts: Callable[[], str] = str
) -> Inspection:
    """Looks at every shard of one tensor, and asks each holder what `doubts` it has of its own."""
    boxes = [(term.box, term.share) for term in terms]
    reports = ranks.gather(lambda: (ranks.rank, doubts(), boxes) if terms else None)
    held = [(rank, box, share) for rank, _, theirs in reports for box, share in theirs]
    return Inspection(*_core.assemble(shape, held), {r: doubt for r, doubt, _ in reports if doubt})

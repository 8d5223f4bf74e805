"""The digest of whatever weights the ranks hold between them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sameseed import _core
from sameseed._judging.ranks import MOST_SHOWN, Ranks, raise_for
from sameseed._judging.tally import Term, add_up, inspect


class Sum(NamedTuple):
    """A checksum to add up over the shards of one tensor, under one of its names.

    Attributes:
        target: What it is tied to, or else its own name. Some row of each target must be held.
        source: The digest's tensor, whose checksum is the XOR of those of its keys that count.
        key: Rows with one source and one key must agree.
        beside: For scales, the source and dtype of the values that need them.
    """

    name: str
    shape: Sequence[int]
    target: str | None
    source: str
    source_shape: Sequence[int]
    key: int = 0
    counts: bool = True
    beside: tuple[str, str] | None = None


def _added_up(
    ranks: Ranks, rows: Sequence[Sum], terms: Sequence[Term], faults: dict[str, str]
) -> list[tuple[Sum, str, int]]:
    """Each sound row that any rank holds, with its dtype and checksum."""
    ours = defaultdict(list)
    for term in terms:
        ours[term.row].append(term)
    sound, held = [], set()
    totals = add_up(ranks, [row.shape for row in rows], terms)
    for index, (row, (dtype, crc64)) in enumerate(zip(rows, totals, strict=True)):
        if dtype is None:
            continue
        held.add(row.target)
        problem = faults.get(row.name, "" if dtype else "the ranks disagree on its dtype")
        if crc64 is None and len(faults) >= MOST_SHOWN:
            problem = problem or "in doubt"  # It will not be shown.
        if crc64 is None and not problem:
            crc64, problem, _ = inspect(ranks, row.shape, ours[index])
        if problem:
            faults[row.name] = problem
        else:
            sound.append((row, dtype, crc64 or 0))
    faults |= {r.target: "no rank holds it" for r in rows if r.target and r.target not in held}
    return sound


def summarize(ranks: Ranks, rows: Sequence[Sum], terms: Sequence[Term]) -> str:
    faults: dict[str, str] = {}
    sources: dict[str, tuple[Sum, str]] = {}
    keys: dict[tuple[str, int], tuple[Sum, int]] = {}
    for row, dtype, crc64 in _added_up(ranks, rows, terms, faults):
        for (other, theirs), ours in (
            (keys.setdefault((row.source, row.key), (row, crc64)), crc64),
            (sources.setdefault(row.source, (row, dtype)), dtype),
        ):
            if theirs != ours:
                where = "another part of itself" if other.name == row.name else other.name
                faults[row.name] = f"it differs from {where}, though both hold {row.source}"
    held = {(name, dtype) for name, (_, dtype) in sources.items()}
    for row in rows:
        if row.beside in held and row.source not in sources:
            faults.setdefault(row.source, "no rank holds it")
    raise_for("these weights have no one digest:", [f"{n}: {why}" for n, why in faults.items()])
    crcs = dict.fromkeys(sources, 0)
    for row, crc64 in keys.values():
        crcs[row.source] ^= crc64 if row.counts else 0
    return _core.digest([(n, dtype, r.source_shape, crcs[n]) for n, (r, dtype) in sources.items()])

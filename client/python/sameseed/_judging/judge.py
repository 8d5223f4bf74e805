"""Whether what the ranks hold between them is a manifest's model."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sameseed import _core
from sameseed._chosen import Chosen, Stored
from sameseed._engine import engine
from sameseed._judging.casts import Reader, cast_from
from sameseed._judging.checksums import prove, shared_checksums, unarranged_digest
from sameseed._judging.ranks import MOST_SHOWN, Ranks, name_ranks, raise_for
from sameseed._judging.tally import Claim, Total, add_up, inspect
from sameseed._server import ServerLike
from sameseed.errors import MismatchError

_WRONG = "wrong values"


class Seen(NamedTuple):
    """One box of this rank's memory."""

    name: str  # In the model, and so perhaps a tie's.
    task: _core.Task
    share: int
    read: Reader | None = None


@dataclass
class Report:
    """What this rank holds.

    Attributes:
        computed: The names of its computed buffers.
        faults: Those that it found by itself: the name of a tensor, and what is wrong with it.
    """

    chosen: Chosen
    seen: list[Seen]
    computed: Sequence[str] = ()
    faults: list[tuple[str, str]] = field(default_factory=list)


def _are_wrong(seen: Sequence[Seen]) -> list[bool]:
    """Always on the CPU, so that a GPU does not vouch for its own work."""
    right = engine().checksums([each.task for each in seen])
    return [each.share != share for each, (_, share) in zip(seen, right, strict=True)]


def _doubts(seen: Sequence[Seen]) -> str:
    """What is wrong with this rank's shards of one tensor, if anything is."""
    for each, is_wrong in zip(seen, _are_wrong(seen), strict=True):
        if is_wrong:
            return (each.read and cast_from(each.task, each.read)) or _WRONG
    return ""


class _Judge:
    """Its rows are the stored tensors, under each of their names, and then the computed buffers."""

    def __init__(
        self, report: Report, ranks: Ranks, server: ServerLike | None, trusts_lock: bool
    ) -> None:
        self._chosen, self._ranks, self._server = report.chosen, ranks, server
        self._proves = trusts_lock and report.chosen.weights.needs_proof
        names, stored = sorted(report.chosen.stored), report.chosen.stored
        self._stored = [stored[n] if trusts_lock else stored[n]._replace(crc64=None) for n in names]
        self._names = [*names, *sorted(report.chosen.computed)]
        rows = {name: row for row, name in enumerate(self._names)}
        unrecorded = [
            index
            for index, each in enumerate(report.seen)
            if server is None and self._stored[rows[each.name]].locked(each.task.plan.dtype) is None
        ]
        wrong = dict(zip(unrecorded, _are_wrong([report.seen[i] for i in unrecorded]), strict=True))
        self._held: dict[int, list[tuple[Seen, Claim]]] = defaultdict(list)
        self._claims = [Claim(rows[name], "u8", (), 0) for name in report.computed]
        for index, each in enumerate(report.seen):
            doubted = wrong.get(index, False)
            claim = Claim(rows[each.name], each.task.plan.dtype, each.task.box, each.share, doubted)
            self._held[claim.row].append((each, claim))
            self._claims.append(claim)

    def basis(self) -> int:
        """Equal on ranks that would get the expected checksums in the same way."""
        locked = [(each.crc64, each.plan.dtype) for each in self._stored if each.crc64 is not None]
        return _core.crc64(repr((self._server is None, self._proves, locked)).encode())

    def _expected(self, totals: Sequence[Total]) -> dict[int, int | None]:
        """By row, from the server or the lock. Otherwise each rank has checked its own shards."""
        held = {row: (self._stored[row], t.dtype) for row, t in enumerate(totals) if t.dtype}
        weights, ranks = self._chosen.weights, self._ranks
        if self._server is not None:
            tasks = [stored.task(dtype) for stored, dtype in held.values()]
            crcs = shared_checksums(weights, tasks, ranks, self._server)
            return dict(zip(held, crcs, strict=True))
        if self._proves:
            whole = (stored.task(stored.plan.dtype) for stored, _ in held.values())
            prove(weights, list({task.name: task for task in whole}.values()), ranks)
        return {row: stored.locked(dtype) for row, (stored, dtype) in held.items()}

    def _inspect(self, row: int, expected: int | None) -> tuple[int, str]:
        """A tensor's checksum, or else what is wrong with it."""
        seen, claims = [s for s, _ in self._held[row]], [c for _, c in self._held[row]]
        doubts = functools.partial(_doubts, seen)
        crc64, problem, doubters = inspect(self._ranks, self._stored[row].shape, claims, doubts)
        if not problem and expected == crc64:
            return crc64, ""
        if doubters:
            causes = set(doubters.values())
            cast = f": {min(causes)}" if len(causes) == 1 and _WRONG not in causes else ""
            return 0, f"{_WRONG} on {name_ranks(sorted(doubters))}{cast}"
        return crc64, problem or ("" if expected is None else "not the expected checksum")

    def verdict(self, faults: list[str]) -> list[tuple[str, str, list[int], int]]:
        """What a digest takes of each stored tensor. Raises for any fault, those given too."""
        count = len(self._stored)
        shapes = [stored.shape for stored in self._stored] + [[]] * len(self._chosen.computed)
        totals = add_up(self._ranks, shapes, self._claims)
        expected = self._expected(totals[:count])
        found: dict[str, tuple[str, str, list[int], int]] = {}
        unseen = 0
        for row, (stored, (dtype, crc64)) in enumerate(zip(self._stored, totals, strict=False)):
            if dtype is None:
                continue
            task, problem = stored.task(dtype or stored.plan.dtype), ""
            if not dtype or found.get(task.name, ("", task.dtype))[1] != task.dtype:
                problem = "the ranks disagree on its dtype"
            elif crc64 is None or expected[row] not in (None, crc64):
                if len(faults) < MOST_SHOWN:
                    crc64, problem = self._inspect(row, expected[row])
                else:
                    unseen += 1
            faults += [f"{self._names[row]}: {problem}"] if problem else []
            found.setdefault(task.name, (task.name, task.dtype, task.shape, crc64 or 0))
        absent = [
            n for n, t in zip(self._names[count:], totals[count:], strict=True) if not t.dtype
        ]
        for task in _unheld(self._stored, found):
            absent += [task.name] if task.nbytes else []
            found[task.name] = task.name, task.dtype, task.shape, 0
        faults += [f"{name}: no rank holds it" for name in absent]
        raise_for("the weights do not match:", faults, unseen)
        return list(found.values())


def _unheld(
    stored: Sequence[Stored], found: dict[str, tuple[str, str, list[int], int]]
) -> list[_core.Task]:
    # In the model's dtype, a tensor that the manifest scales may have no scales.
    plans = {each.plan.name: each.plan for each in stored}
    recast = (p.with_dtype(found[name][1]) if name in found else p for name, p in plans.items())
    return [task for p in recast for task in p.tasks(p.box("")) if task.name not in found]


def _refuse_own_seeds(chosen: Chosen, ranks: Ranks, marks: list[tuple[int, int]]) -> None:
    """For ranks whose init code would have drawn different values under one name."""
    pair = marks[0][0], next(rank for rank, mark in marks if mark != marks[0][1])
    first, other = ranks.gather(lambda: chosen.origins() if ranks.rank in pair else None)
    name = next(n for n in (*first, *other) if first.get(n) != other.get(n))
    raise MismatchError(
        f"{name}: the init code gives it other values on rank {pair[1]} than on rank {pair[0]}, by "
        "seeding or drawing differently there, but a manifest gives every rank the same. If the "
        "ranks hold copies, seed outside the builder. If they hold shards, build the whole tensor "
        "and shard it as a DTensor. If each has a model of its own, give each its own scope=, and "
        "check it in a group of its own"
    )


def judge(look: Callable[[], Report], ranks: Ranks, server: ServerLike | None) -> str:
    """The model's digest, on every rank. `look` is this rank's own work, and may raise."""
    ours: list[tuple[Report, _Judge]] = []

    def work() -> tuple[int, int, int, list[tuple[str, str]], int]:
        report = look()
        ours.append((report, own := _Judge(report, ranks, server, trusts_lock=True)))
        origins = report.chosen.origins()
        mark = _core.crc64(repr(sorted(origins.items())).encode()) if origins else 0
        faults = report.faults[:MOST_SHOWN]
        return ranks.rank, report.chosen.fingerprint(), own.basis(), faults, mark

    openings = ranks.gather(work)
    finders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank, fingerprint, _, theirs, _ in openings:
        # Ranks that were each given their own seed would otherwise each find their own part right.
        if fingerprint != openings[0][1]:
            first = openings[0][0]
            raise MismatchError(f"rank {rank} has another manifest or seed than rank {first}")
        for fault in theirs:
            finders[fault].append(rank)
    report, own = ours[0]
    if len({mark for *_, mark in openings} - {0}) > 1:
        _refuse_own_seeds(
            report.chosen, ranks, [(rank, mark) for rank, *_, mark in openings if mark]
        )
    if len({basis for _, _, basis, *_ in openings}) > 1:
        own = _Judge(report, ranks, None, trusts_lock=False)
    chosen = report.chosen
    stored = own.verdict([f"{n}: {why} on {name_ranks(rs)}" for (n, why), rs in finders.items()])
    if not chosen.is_arranged:
        return _core.digest(stored)
    return unarranged_digest(chosen, {name: dtype for name, dtype, *_ in stored}, ranks, server)

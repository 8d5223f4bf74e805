"""Whether what the ranks hold between them is a manifest's model."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sameseed import _core
from sameseed._chosen import Chosen
from sameseed._engine import engine
from sameseed._judging.casts import Reader, cast_from
from sameseed._judging.checksums import prove, shared_checksums, unarranged_digest
from sameseed._judging.ranks import MOST_SHOWN, Ranks, name_ranks, raise_for
from sameseed._judging.tally import Term, add_up, inspect
from sameseed._server import ServerLike
from sameseed.errors import MismatchError
from sameseed.results import Difference

_WRONG = "wrong values"
_TWO_DTYPES = "the ranks disagree on its dtype"
_NOT_INSPECTED = "in doubt"  # Enough faults have been found already.


class Holding(NamedTuple):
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
    holdings: list[Holding]
    computed: Sequence[str] = ()
    faults: list[tuple[str, str]] = field(default_factory=list)


def _are_wrong(holdings: Sequence[Holding]) -> list[bool]:
    """Always on the CPU, so that a GPU does not vouch for its own work."""
    right = engine().checksums([each.task for each in holdings])
    return [each.share != share for each, (_, share) in zip(holdings, right, strict=True)]


def _doubts(holdings: Sequence[Holding]) -> str:
    """What is wrong with this rank's shards of one tensor, if anything is."""
    for each, is_wrong in zip(holdings, _are_wrong(holdings), strict=True):
        if is_wrong:
            return (each.read and cast_from(each.task, each.read)) or _WRONG
    return ""


class _Judge:
    """Its rows are the stored tensors, under each of their names, and then the computed buffers."""

    def __init__(
        self, report: Report, ranks: Ranks, server: ServerLike | None, trusts_lock: bool
    ) -> None:
        self._chosen, self._ranks, self._server = report.chosen, ranks, server
        self._trusts_lock = trusts_lock
        self._proves = trusts_lock and report.chosen.weights.needs_proof
        self._stored = stored = report.chosen.stored
        self._names = [*sorted(stored), *sorted(report.chosen.computed)]
        self._found_wrong = 0
        rows = {name: row for row, name in enumerate(self._names)}
        unrecorded = [
            index
            for index, each in enumerate(report.holdings)
            if server is None
            and (not trusts_lock or stored[each.name].locked(each.task.plan.dtype) is None)
        ]
        wrong = dict(
            zip(unrecorded, _are_wrong([report.holdings[i] for i in unrecorded]), strict=True)
        )
        self._held: dict[str, list[tuple[Holding, Term]]] = defaultdict(list)
        self._terms = [Term(rows[name], "u8", (), 0) for name in report.computed]
        for index, each in enumerate(report.holdings):
            doubted = wrong.get(index, False)
            term = Term(rows[each.name], each.task.plan.dtype, each.task.box, each.share, doubted)
            self._held[each.name].append((each, term))
            self._terms.append(term)

    def basis(self) -> int:
        """Equal on ranks that would get the expected checksums in the same way."""
        rows = [row for _, row in sorted(self._stored.items()) if row.crc64 is not None]
        locked = [(row.crc64, row.plan.dtype) for row in rows]
        return _core.crc64(repr((self._server is None, self._proves, locked)).encode())

    def _expected(self, held: _core.Weights) -> dict[str, int]:
        """By task, from the server or the lock. For any others, each rank has checked its own."""
        weights, tasks = self._chosen.weights, held.tasks()
        if self._server is not None:
            crcs = shared_checksums(weights, tasks, self._ranks, self._server)
            return {task.name: crc64 for task, crc64 in zip(tasks, crcs, strict=True)}
        if self._proves:
            prove(weights, weights.tasks(), self._ranks)
        rows = held.rows().items() if self._trusts_lock else ()
        return {name: row.crc64 for name, row in rows if row.crc64 is not None}

    def _inspect(self, name: str) -> tuple[int, str]:
        """A tensor's checksum, or else what is wrong with it. Every rank must ask."""
        if self._found_wrong >= MOST_SHOWN:
            return 0, _NOT_INSPECTED
        holdings, terms = [s for s, _ in self._held[name]], [c for _, c in self._held[name]]
        doubts = functools.partial(_doubts, holdings)
        crc64, problem, doubters = inspect(self._ranks, self._stored[name].shape, terms, doubts)
        if doubters:
            causes = set(doubters.values())
            cast = f": {min(causes)}" if len(causes) == 1 and _WRONG not in causes else ""
            problem = f"{_WRONG} on {name_ranks(sorted(doubters))}{cast}"
        self._found_wrong += bool(problem)
        return crc64, problem

    def _problem(self, difference: Difference, problems: Mapping[str, str]) -> str:
        if difference.kind == "missing":
            row = self._stored.get(difference.name)
            return "" if row and not math.prod(row.shape) else "no rank holds it"
        if difference.kind == "extra" or difference.fields.keys() - {"crc64"}:
            return _TWO_DTYPES
        problem = problems[difference.name] or self._inspect(difference.name)[1]
        return problem or "not the expected checksum"

    def digest(self, faults: list[str]) -> str:
        """Raises for any fault, those given too."""
        chosen, stored = self._chosen, self._stored
        shapes = [stored[name].shape if name in stored else [] for name in self._names]
        totals = dict(zip(self._names, add_up(self._ranks, shapes, self._terms), strict=True))
        dtypes = {n: t.dtype for n, t in totals.items() if t.dtype and n in chosen.plans}
        held = chosen.weights.held_as(dtypes)
        expected = self._expected(held)
        reports = []
        for name, (dtype, crc64) in totals.items():
            if dtype is None or name not in stored:
                continue
            task, problem = stored[name].task(dtype or stored[name].plan.dtype), ""
            if crc64 is None:
                crc64, problem = self._inspect(name) if dtype else (0, _TWO_DTYPES)
            if not problem:
                expected.setdefault(task.name, crc64)
            reports.append((name, task, crc64, problem))
        verdict = held.compare([expected.get(task.name, 0) for task in held.tasks()], reports)
        problems = {name: problem for name, _, _, problem in reports}
        found = [(each.name, self._problem(each, problems)) for each in verdict.differences]
        found += [(n, "no rank holds it") for n in sorted(chosen.computed) if not totals[n].dtype]
        faults += [f"{name}: {why}" for name, why in found if why not in ("", _NOT_INSPECTED)]
        unseen = sum(why == _NOT_INSPECTED for _, why in found)
        raise_for("the weights do not match:", faults, unseen)
        if chosen.is_arranged:
            return unarranged_digest(chosen, dtypes, self._ranks, self._server)
        return verdict.digest or ""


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
    return own.digest([f"{n}: {why} on {name_ranks(rs)}" for (n, why), rs in finders.items()])

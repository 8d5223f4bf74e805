"""check: every rank hashes what it holds, and the ranks exchange only checksums."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import nn

from sameseed import _core
from sameseed._engine import engine
from sameseed._generators import generator_for, place_for
from sameseed._layout import LayoutLike
from sameseed._manifest import Entry, ManifestLike
from sameseed._plans import Box
from sameseed._server import ServerLike
from sameseed.errors import InputError, MismatchError
from sameseed.torch._buffers import buffer_values, wrong_buffers
from sameseed.torch._chosen import Chosen
from sameseed.torch._memory import Shard, samples_agree, shares_of
from sameseed.torch._model import Match, reshard, tensors_of
from sameseed.torch._ranks import Ranks
from sameseed.torch._unarranged import unarranged_digest

_MOST_SHOWN = 8


class _Held(NamedTuple):
    """One rank's report of one box."""

    rank: int
    name: str  # In the model, and so perhaps a tie's.
    target: str  # The manifest's name for its plan.
    is_scales: bool
    dtype: str  # Of the plan.
    box: Box
    share: int
    expected: int | None  # Its right share, unless a lock or a server will say.
    fits_spec: bool  # False if the lock will say, and samples show that its spec has been edited.
    lock_shares: list[int]  # If the lock has another dtype, this box's shares in that dtype.


def _is_locked(entry: Entry, dtype: str) -> bool:
    return entry.locked is not None and entry.plan.dtype == dtype


def _fits_spec(entries: dict[str, Entry], held: list[tuple[Match, Shard]]) -> list[bool]:
    scales = {match.plan.name: shard.view for match, shard in held if match.is_scales}
    return [
        match.is_scales
        or not _is_locked(entries[match.plan.name], match.plan.dtype)
        or samples_agree(shard, scales.get(match.plan.name))
        for match, shard in held
    ]


def _lock_shares(entries: dict[str, Entry], held: list[tuple[Match, Shard]]) -> list[list[int]]:
    """A lock has no checksums for memory in another dtype, but its own still bind its specs."""
    tasks = []
    for match, shard in held:
        entry = entries[match.plan.name]
        recast = entry.locked is not None and entry.plan.dtype != match.plan.dtype
        wanted = recast and not match.is_scales and shard.task.nbytes
        tasks.append(entry.plan.tasks(shard.task.box) if wanted else [])
    checksums = iter(engine().checksums([task for group in tasks for task in group]))
    return [[next(checksums)[1] for _ in group] for group in tasks]


def _contradicts_lock(entry: Entry, shards: list[_Held]) -> bool:
    boxes = {tuple(held.box): held.lock_shares for held in shards if held.lock_shares}
    crcs = [functools.reduce(operator.xor, shares) for shares in zip(*boxes.values(), strict=True)]
    return crcs != [entry.locked, entry.locked_scales][: len(crcs)]


def _report(model: nn.Module, chosen: Chosen, rank: int, remote: bool) -> list[_Held]:
    entries = chosen.entries
    held = [(match, shard) for match in chosen.matches(model) for shard in match.shards()]
    for match, shard in held:
        if shard.view.is_meta:
            raise InputError(f"{match.name} is still on the meta device")
    ours = [
        index
        for index, (match, _) in enumerate(held)
        if not remote and not _is_locked(entries[match.plan.name], match.plan.dtype)
    ]
    # Always on the CPU, so that a GPU does not vouch for its own work.
    checksums = engine().checksums([held[index][1].task for index in ours])
    expected = {index: share for index, (_, share) in zip(ours, checksums, strict=True)}
    shares = shares_of([shard for _, shard in held])
    fits_spec = _fits_spec(entries, held)
    lock_shares = _lock_shares(entries, [] if remote else held) or [[] for _ in held]
    return [
        _Held(
            rank,
            m.name,
            m.plan.name,
            m.is_scales,
            m.plan.dtype,
            p.task.box,
            shares[i],
            expected.get(i),
            fits_spec[i],
            lock_shares[i],
        )
        for i, (m, p) in enumerate(held)
    ]


def _task(entries: dict[str, Entry], held: _Held, whole: bool) -> _core.Task:
    plan = entries[held.target].plan.with_dtype(held.dtype)
    return plan.tasks(plan.box("") if whole or held.is_scales else held.box)[held.is_scales]


def _blame(entries: dict[str, Entry], shards: list[_Held]) -> str:
    """Names the ranks whose bytes are wrong. Every rank works it out alike, without talking."""
    boxes = {tuple(held.box): held for held in shards if held.expected is None}
    checksums = engine().checksums([_task(entries, held, False) for held in boxes.values()])
    right = {box: share for box, (_, share) in zip(boxes, checksums, strict=True)}
    wrong = sorted({h.rank for h in shards if h.share != right.get(tuple(h.box), h.expected)})
    return ", ".join(f"rank {rank}" for rank in wrong)


def _expected_crcs(
    weights: _core.Weights,
    entries: dict[str, Entry],
    tensors: dict[str, list[_Held]],
    server: ServerLike | None,
) -> dict[str, int | None]:
    if server is not None:
        # Every rank sends the same request, which a server computes once.
        tasks = [_task(entries, shards[0], True) for shards in tensors.values()]
        with generator_for(server) as generator:
            crcs = [crc64 for crc64, _ in generator.checksums(tasks)]
        with place_for(server) as place:
            weights.check_made(place, tasks, crcs, True)
        return dict(zip(tensors, crcs, strict=True))
    locked: dict[str, int | None] = {}
    for name, (held, *_) in tensors.items():
        entry = entries[held.target]
        if _is_locked(entry, held.dtype):
            locked[name] = entry.locked_scales if held.is_scales else entry.locked
    return locked


def _judge(
    weights: _core.Weights,
    entries: dict[str, Entry],
    reports: list[_Held],
    server: ServerLike | None,
    faults: list[str],
) -> list[tuple[str, str, list[int], int]]:
    """What a digest takes of each stored tensor. Raises for any fault, those given among them."""
    tensors: dict[str, list[_Held]] = defaultdict(list)
    for held in reports:
        tensors[held.name].append(held)
    expected = _expected_crcs(weights, entries, tensors, server)
    stored: dict[str, tuple[str, str, list[int], int]] = {}
    for name, shards in tensors.items():
        task = _task(entries, shards[0], True)
        shape = task.shape
        crc64, problem = _core.assemble(shape, [(f"rank {h.rank}", h.box, h.share) for h in shards])
        first = stored.setdefault(task.name, (task.name, task.dtype, shape, crc64))
        if first[1] != task.dtype or any(held.dtype != shards[0].dtype for held in shards):
            faults.append(f"{name}: the ranks disagree on its dtype")
        elif (
            problem
            or expected.get(name, crc64) != crc64
            or any(held.expected not in (None, held.share) for held in shards)
        ):
            ranks = _blame(entries, shards) if len(faults) < _MOST_SHOWN else ""
            why = f"wrong values on {ranks}" if ranks else problem or "not the expected checksum"
            faults.append(f"{name}: {why}")
        elif not all(held.fits_spec for held in shards):
            faults.append(f"{name}: {_core.edited_spec}")
        elif _contradicts_lock(entries[shards[0].target], shards):
            faults.append(f"{name}: the lock's spec does not give its checksum, so it was edited")
    for name, entry in entries.items():
        # In the model's dtype, a tensor that the manifest scales may have no scales.
        plan = entry.plan.with_dtype(stored[name][1]) if name in stored else entry.plan
        for task in plan.tasks(plan.box("")) if plan.name == name else ():
            if task.name not in stored and task.nbytes:
                faults.append(f"{task.name}: no rank holds it")
            stored.setdefault(task.name, (task.name, task.dtype, task.shape, 0))
    if faults:
        more = [f"and {len(faults) - _MOST_SHOWN} more"] if len(faults) > _MOST_SHOWN else []
        raise MismatchError(
            "\n  ".join(["the weights do not match:", *faults[:_MOST_SHOWN], *more])
        )
    return list(stored.values())


def check(
    model: nn.Module,
    manifest: ManifestLike,
    *,
    seed: int | None = None,
    server: ServerLike | None = None,
    group: "dist.ProcessGroup | None" = None,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
    buffers: Mapping[str, torch.Tensor] | None = None,
) -> str:
    """Checks the memory of a whole model, across ranks, and returns its digest.

    Every rank of `group` (by default all of them) must call it. It takes two collectives, however
    large the model, or four with a layout. The digest is the one that `sameseed hash` prints for
    the model's dtypes, with the same `only` and with no layout.

    Args:
        model: This rank's part of the model.
        manifest: A Manifest, or the path of a manifest or a lock. With a lock or a `server`,
            little is regenerated here unless there is a mismatch to explain.
        seed: Replaces the manifest's default.
        server: Where the expected checksums come from, if not this process.
        group: The ranks that together hold the model.
        layout: A Layout or its path, if the model's tensors are not arranged as the manifest's are.
        only: Globs of the manifest's names. No other tensor is looked at.
        buffers: Values to compare computed buffers with.

    Raises:
        MismatchError: On every rank, naming tensors and ranks: for wrong values, shards that do
            not tile a tensor, replicas that differ, or a tensor that no rank holds.
    """
    ranks = Ranks(group)
    chosen: Chosen

    def work() -> tuple[int, list[_Held], list[str], list[str]]:
        nonlocal chosen
        chosen = Chosen(manifest, seed, layout, only)
        reshard(model)
        computed = chosen.computed_in(model)
        # init_ takes values for non-persistent buffers too, which are no part of the check.
        unlisted = {name for name, _ in tensors_of(model, persistent=False)}
        given = {name: value for name, value in (buffers or {}).items() if name not in unlisted}
        wrong = wrong_buffers(computed, buffer_values(model, computed, given, chosen.traced))
        # Ranks that were each given their own seed would otherwise each find their own part right.
        plans = [(name, e.plan.message() | {"dtype": 0}) for name, e in chosen.entries.items()]
        return (
            _core.crc64(repr(plans).encode()),
            _report(model, chosen, ranks.rank, server is not None),
            list(computed),
            [f"{name}: wrong values on rank {ranks.rank}" for name in wrong],
        )

    fingerprints, reports, held, wrong = zip(*ranks.gather(work), strict=True)
    for position, fingerprint in enumerate(fingerprints):
        if fingerprint != fingerprints[0]:
            raise MismatchError(f"rank {position} has another manifest or seed than rank 0")
    absent = chosen.computed.keys() - {name for names in held for name in names}
    faults = [*itertools.chain(*wrong), *(f"{name}: no rank holds it" for name in sorted(absent))]
    stored = _judge(chosen.weights, chosen.entries, [*itertools.chain(*reports)], server, faults)
    if not chosen.is_arranged:
        return _core.digest(stored)
    return unarranged_digest(chosen, {name: dtype for name, dtype, *_ in stored}, ranks, server)

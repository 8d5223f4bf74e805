"""check: every rank hashes what it holds, and the ranks exchange only checksums."""

import functools
import operator
import os
from collections import defaultdict
from typing import NamedTuple

import torch.distributed as dist
from torch import nn

from sameseed import _core
from sameseed._engine import engine
from sameseed._generators import generator_for, place_for
from sameseed._manifest import Entry, ManifestLike, entries_of, open_weights
from sameseed._plans import Box
from sameseed._server import ServerLike
from sameseed.errors import InputError, MismatchError
from sameseed.torch._memory import Shard, samples_agree, shares_of
from sameseed.torch._model import Match, match_model, reshard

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


def _report(model: nn.Module, entries: dict[str, Entry], rank: int, remote: bool) -> list[_Held]:
    reshard(model)
    held = [(match, shard) for match in match_model(model, entries) for shard in match.shards()]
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
) -> str:
    tensors: dict[str, list[_Held]] = defaultdict(list)
    for held in reports:
        tensors[held.name].append(held)
    expected = _expected_crcs(weights, entries, tensors, server)
    faults: list[str] = []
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
    return _core.digest(list(stored.values()))


def check(
    model: nn.Module,
    manifest: ManifestLike,
    *,
    seed: int | None = None,
    server: ServerLike | None = None,
    group: "dist.ProcessGroup | None" = None,
) -> str:
    """Checks the memory of a whole model, across ranks, and returns its digest.

    Every rank of `group` (by default all of them) must call it. It takes two collectives, however
    large the model. The digest is the one that `sameseed hash` prints for the model's dtypes.

    Args:
        model: This rank's part of the model.
        manifest: A Manifest, or the path of a manifest or a lock. With a lock or a `server`,
            little is regenerated here unless there is a mismatch to explain.
        seed: Replaces the manifest's default.
        server: Where the expected checksums come from, if not this process.
        group: The ranks that together hold the model.

    Raises:
        MismatchError: On every rank, naming tensors and ranks: for wrong values, shards that do
            not tile a tensor, replicas that differ, or a tensor that no rank holds.
    """
    distributed = dist.is_available() and dist.is_initialized()
    rank = dist.get_rank() if distributed else int(os.environ.get("RANK", "0"))
    if distributed and dist.get_rank(group) < 0:
        raise InputError(f"group: rank {rank} is not in it, and so must not call check")
    entries: dict[str, Entry] = {}
    report: list[_Held] | str
    try:
        weights = open_weights(manifest, {"seed": seed})
        entries = entries_of(weights)
        report = _report(model, entries, rank, server is not None)
    except Exception as error:
        if not distributed:
            raise
        report = f"rank {rank}: {error}"  # The others are waiting, and must hear of it.
    # Ranks that were each given their own seed would otherwise each find their own part right.
    plans = [(name, entry.plan.message() | {"dtype": 0}) for name, entry in entries.items()]
    gathered = [(_core.crc64(repr(plans).encode()), report)]
    if distributed:
        gathered *= dist.get_world_size(group)
        dist.all_gather_object(gathered, gathered[0], group=group)

    reports: list[_Held] = []
    for position, (fingerprint, theirs) in enumerate(gathered):
        if isinstance(theirs, str):
            raise InputError(theirs)
        if fingerprint != gathered[0][0]:
            raise MismatchError(f"rank {position} has another manifest or seed than rank 0")
        reports += theirs
    return _judge(weights, entries, reports, server)

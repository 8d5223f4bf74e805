"""The checksums that a manifest's tensors should have, with the work shared among the ranks."""

import heapq
from collections.abc import Mapping, Sequence

from sameseed import _core
from sameseed._chosen import Chosen
from sameseed._generators import generator_for, place_for
from sameseed._judging.ranks import Ranks
from sameseed._manifest import check_made, open_weights
from sameseed._server import ServerLike
from sameseed.errors import MismatchError


def _portion(tasks: Sequence[_core.Task], ranks: Ranks) -> list[int]:
    """The indices of this rank's tasks, if each in turn goes to whichever rank has least."""
    loads = [(0, position) for position in range(ranks.size)]
    ours = []
    for index in sorted(range(len(tasks)), key=lambda index: -tasks[index].nbytes):
        load, position = loads[0]
        heapq.heapreplace(loads, (load + tasks[index].nbytes, position))
        ours += [index] if position == ranks.position else []
    return sorted(ours)


def shared_checksums(
    weights: _core.Weights, tasks: Sequence[_core.Task], ranks: Ranks, server: ServerLike | None
) -> list[int]:
    """Of whole tensors. Any lock that they come from is proved too."""
    indices = _portion(tasks, ranks)

    def work() -> dict[int, int]:
        ours = [tasks[index] for index in indices]
        with generator_for(server) as generator:
            crcs = [crc64 for crc64, _ in generator.checksums(ours)]
        with place_for(server) as place:
            weights.check_made(place, ours, crcs)
        return dict(zip(indices, crcs, strict=True))

    gathered = ranks.gather(lambda: work() if indices else None) if tasks else []
    found = {index: crc64 for theirs in gathered for index, crc64 in theirs.items()}
    return [found[index] for index in range(len(tasks))]


def prove(weights: _core.Weights, tasks: Sequence[_core.Task], ranks: Ranks) -> None:
    """Raises on every rank unless the specs behind these tasks give their lock's checksums."""
    ours = [tasks[index] for index in _portion(tasks, ranks)]
    ranks.gather(lambda: check_made(weights, ours))


def _tasks(weights: _core.Weights, chosen: Chosen, dtypes: Mapping[str, str]) -> list[_core.Task]:
    """Each tensor takes the dtype that the model holds it in, unless the layout has scaled it."""
    held: dict[str, tuple[str, str]] = {}
    for name, entry in chosen.entries.items():
        if name not in dtypes:
            continue
        for operand in entry.plan.operands:
            dtype = operand.dtype if entry.plan.with_dtype(dtypes[name]).scaled else dtypes[name]
            other, other_dtype = held.setdefault(operand.name, (name, dtype))
            if other_dtype != dtype:
                raise MismatchError(f"{other} and {name} hold {operand.name} in different dtypes")
    targets = {name: plan.name for name, plan, *_ in weights.tensors()}
    plans = [task.plan for task in weights.tasks() if not task.part]
    recast = (p.with_dtype(held.get(targets[p.name], ("", p.dtype))[1]) for p in plans)
    return [task for plan in recast for task in plan.tasks(plan.box(""))]


def unarranged_digest(
    chosen: Chosen, dtypes: Mapping[str, str], ranks: Ranks, server: ServerLike | None
) -> str:
    """The manifest's digest, for a model in another layout. `dtypes` has the layout's names."""
    weights = open_weights(chosen.manifest, chosen.choice)
    tasks = sorted(_tasks(weights, chosen, dtypes), key=lambda task: task.name)
    crcs = shared_checksums(weights, tasks, ranks, server)
    return _core.digest([(t.name, t.dtype, t.shape, c) for t, c in zip(tasks, crcs, strict=True)])

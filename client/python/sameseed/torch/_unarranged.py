"""The digest of a manifest, for a model that holds its tensors in another layout."""

import heapq
from collections.abc import Mapping

from sameseed import _core
from sameseed._generators import generator_for, place_for
from sameseed._manifest import open_weights
from sameseed._server import ServerLike
from sameseed.errors import MismatchError
from sameseed.torch._chosen import Chosen
from sameseed.torch._ranks import Ranks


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
    plans = [task.plan for task in weights.tasks() if not task.is_scales]
    recast = (p.with_dtype(held.get(targets[p.name], ("", p.dtype))[1]) for p in plans)
    return [task for plan in recast for task in plan.tasks(plan.box(""))]


def _portion(tasks: list[_core.Task], ranks: Ranks) -> list[_core.Task]:
    """This rank's tasks, if each in turn goes to whichever rank has least."""
    loads = [(0, position) for position in range(ranks.size)]
    ours = []
    for task in sorted(tasks, key=lambda task: -task.nbytes):
        load, position = loads[0]
        heapq.heapreplace(loads, (load + task.nbytes, position))
        ours += [task] if position == ranks.position else []
    return ours


def unarranged_digest(
    chosen: Chosen, dtypes: Mapping[str, str], ranks: Ranks, server: ServerLike | None
) -> str:
    """The ranks share the hashing, which also proves any lock. `dtypes` has the layout's names."""
    weights = open_weights(chosen.manifest, chosen.choice)
    tasks = _portion(_tasks(weights, chosen, dtypes), ranks)

    def work() -> list[tuple[str, str, list[int], int]]:
        with generator_for(server) as generator:
            crcs = [crc64 for crc64, _ in generator.checksums(tasks)]
        with place_for(server) as place:
            weights.check_made(place, tasks, crcs, True)
        return [(t.name, t.dtype, t.shape, crc) for t, crc in zip(tasks, crcs, strict=True)]

    return _core.digest([stored for theirs in ranks.gather(work) for stored in theirs])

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
    """The indices of this rank's tasks, if each in turn goes to whichever rank has least.

    Ranks agree on this even if their manifests list the tensors in different orders.
    """
    loads = [(0, position) for position in range(ranks.size)]
    ours = []
    for index in sorted(range(len(tasks)), key=lambda i: (-tasks[i].nbytes, tasks[i].name)):
        load, position = loads[0]
        heapq.heapreplace(loads, (load + tasks[index].nbytes, position))
        ours += [index] if position == ranks.position else []
    return sorted(ours)


def shared_checksums(
    weights: _core.Weights, tasks: Sequence[_core.Task], ranks: Ranks, server: ServerLike | None
) -> list[int]:
    """Of whole tensors. Any lock that they come from is proved too."""
    indices = _portion(tasks, ranks)

    def work() -> dict[str, int]:
        ours = [tasks[index] for index in indices]
        with generator_for(server) as generator:
            crcs = [crc64 for crc64, _ in generator.checksums(ours)]
        with place_for(server) as place:
            weights.check_made(place, ours, crcs)
        return {task.name: crc64 for task, crc64 in zip(ours, crcs, strict=True)}

    gathered = ranks.gather(lambda: work() if indices else None) if tasks else []
    found = {name: crc64 for theirs in gathered for name, crc64 in theirs.items()}
    return [found[task.name] for task in tasks]


def prove(weights: _core.Weights, tasks: Sequence[_core.Task], ranks: Ranks) -> None:
    """Raises on every rank unless the specs behind these tasks give their lock's checksums."""
    ours = [tasks[index] for index in _portion(tasks, ranks)]
    ranks.gather(lambda: check_made(weights, ours))


def _source_dtypes(chosen: Chosen, dtypes: Mapping[str, str]) -> dict[str, str]:
    """Each tensor takes the dtype that the model holds it in, unless the layout has scaled it."""
    held: dict[str, tuple[str, str]] = {}
    for name in sorted(dtypes):
        plan = chosen.plans[name]
        for operand in plan.operands:
            dtype = operand.dtype if plan.with_dtype(dtypes[name]).scaled else dtypes[name]
            other, other_dtype = held.setdefault(operand.name, (name, dtype))
            if other_dtype != dtype:
                raise MismatchError(f"{other} and {name} hold {operand.name} in different dtypes")
    return {name: dtype for name, (_, dtype) in held.items()}


def unarranged_digest(
    chosen: Chosen, dtypes: Mapping[str, str], ranks: Ranks, server: ServerLike | None
) -> str:
    """The manifest's digest, for a model in another layout. `dtypes` has the layout's names."""
    weights = open_weights(chosen.manifest, chosen.choice)
    held = weights.held_as(_source_dtypes(chosen, dtypes))
    return held.digest(shared_checksums(weights, held.tasks(), ranks, server))

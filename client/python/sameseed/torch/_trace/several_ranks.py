"""Init code that gives each rank its own values under one name, where a manifest gives them one."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set

import torch.distributed as dist

from sameseed._tracing.formula import Draw, Patch
from sameseed.errors import TraceError
from sameseed.torch._adapters.held import Held
from sameseed.torch._trace.storage import Storages


def has_several_ranks() -> bool:
    """A launcher says so before there is a process group."""
    if dist.is_available() and dist.is_initialized():
        return bool(dist.get_world_size() > 1)
    return os.environ.get("WORLD_SIZE", "1").strip() not in ("", "0", "1")


def _draws(patches: Iterable[Patch]) -> Iterator[tuple[int, Draw]]:
    """Each with the index of the first of its values that is used."""
    for held in patches:
        if isinstance(draw := held.formula, Draw) and draw.groups is None:
            yield held.map.source, draw
        elif isinstance(draw, Draw) and draw.groups and draw.family == "normalized":
            yield from _draws(draw.groups.patches)


def _draws_in(held: Held, storages: Storages) -> list[tuple[int, Draw]]:
    is_judged = not held.adapter and not storages.is_real(held.tensor)
    return list(_draws(storages.read(held.tensor))) if is_judged else []


def origins_of(tensors: Sequence[Held], storages: Storages, names: Set[str]) -> dict[str, int]:
    """For each of these names that is random, a hash of the values that PyTorch would give it."""
    found = ((held.name, _draws_in(held, storages)) for held in tensors if held.name in names)
    return {
        name: zlib.crc32(repr(sorted((draw.first_alike, at) for at, draw in draws)).encode())
        for name, draws in found
        if draws
    }


def refuse_shards(tensors: Sequence[Held], storages: Storages, names: Set[str]) -> None:
    """For any of these names that keeps part of a draw whose rest the model has no room for."""
    draws = {held.name: [draw for _, draw in _draws_in(held, storages)] for held in tensors}
    room: dict[int, dict[object, int]] = defaultdict(dict)
    for held in tensors:
        for draw in draws[held.name]:
            room[draw.number][held.place] = held.tensor.numel()
    totals = {number: sum(places.values()) for number, places in room.items()}
    shards = [n for n in draws if n in names and any(d.size > totals[d.number] for d in draws[n])]
    if shards:
        more = f" (and {len(shards) - 1} more)" if shards[1:] else ""
        raise TraceError(
            f"{shards[0]}{more}: keeps only part of a larger draw, as a rank's shard does under "
            "hand-written tensor parallelism, but a manifest would give every rank the same "
            "values. Build the whole tensor and shard it as a DTensor; or leave it out with only=, "
            "and fill it with fill_(shape=, slice=). If every rank is meant to hold the same "
            "values, give it an initializer with overrides="
        )

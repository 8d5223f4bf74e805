"""Plain tensors and DTensors: FSDP2, tensor parallelism, and torchtitan."""

import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import torch

from sameseed._plans import Box, sizes_of
from sameseed.errors import InputError

Ranges = list[tuple[int, int]]


def is_dtensor(tensor: torch.Tensor) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # Slow to import, and then not in use.
    return module is not None and isinstance(tensor, module.DTensor)


def local_of(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor._local_tensor if is_dtensor(tensor) else tensor).detach()


def is_fsdp2(module: torch.nn.Module) -> bool:
    return hasattr(type(module), "_get_fsdp_state")


def place_of(tensor: torch.Tensor) -> object:
    """Equal for tied tensors, whether they are one object or two over the same memory."""
    if type(tensor) is not torch.nn.Parameter and type(local_of(tensor)) is not torch.Tensor:
        return id(tensor)
    local = tensor._local_tensor if is_dtensor(tensor) else tensor
    if not tensor.numel():
        return id(tensor)
    storage = local.untyped_storage()._cdata
    return storage, local.storage_offset(), tensor.shape, local.stride(), tensor.dtype


def _chunk(ranges: Ranges, count: int, index: int) -> Ranges:
    """One of `count` parts of some ranges laid end to end, as torch.chunk cuts them."""
    each = -(-sum(sizes_of(ranges)) // count)
    first, last = index * each, (index + 1) * each
    part = []
    for begin, end in ranges:
        if max(first, 0) < min(last, end - begin):
            part.append((begin + max(first, 0), min(begin + last, end)))
        first, last = first - (end - begin), last - (end - begin)
    return part


def _held_ranges(size: int, splits: list[tuple[int, int, int]]) -> Ranges:
    """`splits` has (ranks, this rank, split factor) for each mesh dimension that shards an axis."""
    ranges = [(0, size)] if size else []
    deferred = []
    for position, (count, index, factor) in enumerate(splits):
        if factor > 1 and factor == math.prod(later for later, _, _ in splits[position + 1 :]):
            # FSDP2 over tensor parallelism: it shards what the later dimensions leave.
            deferred.append((count, index))
        else:
            pieces = (_chunk(ranges, factor, piece) for piece in range(factor))
            ranges = [part for piece in pieces for part in _chunk(piece, count, index)]
    for count, index in reversed(deferred):
        ranges = _chunk(ranges, count, index)
    return ranges


def _splits(name: str, tensor: Any, coordinate: list[int]) -> list[list[tuple[int, int, int]]]:
    splits: list[list[tuple[int, int, int]]] = [[] for _ in tensor.shape]
    for mesh_dim, placement in enumerate(tensor.placements):
        if placement.is_replicate():
            continue
        if not hasattr(placement, "dim"):
            raise InputError(f"{name}: is placed as {placement}; weights are sharded or replicated")
        factor = getattr(placement, "split_factor", 1)
        splits[placement.dim].append(
            (tensor.device_mesh.size(mesh_dim), coordinate[mesh_dim], factor)
        )
    return splits


def local_shards(name: str, tensor: torch.Tensor) -> Iterator[tuple[Box, torch.Tensor]]:
    """Each box of the whole tensor that this rank holds, and a view of its memory."""
    local = local_of(tensor)
    if not is_dtensor(tensor):
        yield [(0, size) for size in local.shape], local
        return
    coordinate = tensor.device_mesh.get_coordinate()
    if coordinate is None:
        return
    splits = _splits(name, tensor, coordinate)
    axes = [_held_ranges(size, split) for size, split in zip(tensor.shape, splits, strict=True)]
    shape = [sum(sizes_of(ranges)) for ranges in axes]
    if shape != list(local.shape) and (0 not in shape or local.numel()):
        raise InputError(
            f"{name}: this rank holds {list(local.shape)}, but the placements {tensor.placements} "
            f"give it {shape}; fill it with fill_(shape=, slice=)"
        )
    starts = [itertools.accumulate(sizes_of(ranges), initial=0) for ranges in axes]
    for choice in itertools.product(*map(zip, axes, starts)):
        index = tuple(slice(start, start + end - begin) for (begin, end), start in choice)
        yield [held for held, _ in choice], local[index]

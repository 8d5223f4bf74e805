"""FullyShardedDataParallel, which gives each rank a range of several tensors laid end to end."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import nn

from sameseed._tracing.patches import row_major
from sameseed.errors import InputError
from sameseed.torch._adapters.adapter import Adapter
from sameseed.torch._adapters.held import Boxes, Held, Modules, flat_boxes
from sameseed.torch._kinds import is_a


def _handle_of(module: nn.Module) -> Any:
    return module._handle if is_a(module, "torch.FullyShardedDataParallel") else None


def _boxes(flat: Any, index: int) -> Boxes:
    shard = flat._shard_param_infos[index]
    start, count = shard.offset_in_shard or 0, shard.numel_in_shard or 0
    memory = getattr(flat, "_local_shard", flat).detach()[start : start + count]
    return flat_boxes(flat._shapes[index], shard.intra_param_start_idx or 0, memory)


def _flattened(flat: Any, prefixes: dict[nn.Module, list[str]]) -> Iterator[Held]:
    indices = {(info.module, info.param_name): i for i, info in enumerate(flat._param_infos)}
    for tie in flat._shared_param_infos:
        indices[tie.module, tie.param_name] = indices[tie.prim_module, tie.prim_param_name]
    for (module, key), index in indices.items():
        shape, strides = flat._shapes[index], flat._strides[index]
        steps = zip(shape, strides, row_major(shape), strict=True)
        in_order = all(size < 2 or stride == right for size, stride, right in steps)
        for name in (prefix + key for prefix in prefixes[module]):
            if flat._param_extensions[index] is not None or not in_order:
                raise InputError(
                    f"{name}: FSDP1 is not followed over tensor parallelism, or for tensors that "
                    "are not contiguous; call init_ before wrapping the model"
                )
            boxes = partial(_boxes, flat, index)
            yield Held(name, module, key, flat, shape, (id(flat), index), boxes, "FSDP1")


def _local_shards(tensor: Any) -> Boxes:
    for shard in tensor.local_shards():
        ends = zip(shard.metadata.shard_offsets, shard.metadata.shard_sizes, strict=True)
        yield [(begin, begin + size) for begin, size in ends], shard.tensor.detach()


class Fsdp1(Adapter):
    name = "FSDP1"
    shard_marks: ClassVar = {"_fsdp_flattened": True}

    def reshard(self, module: nn.Module) -> None:
        if (handle := _handle_of(module)) is None:
            return
        if module.training_state.name == "SUMMON_FULL_PARAMS":
            raise InputError(
                "FSDP1's shards are followed as they are; leave summon_full_params first"
            )
        # Before its first pass, it has nothing but its shard.
        if hasattr(handle.flat_param, "_local_shard") and handle.uses_sharded_strategy:
            handle.reshard(free_unsharded_flat_param=True)
            handle.post_reshard()
            handle._prefetched = False

    def adapt(self, modules: Modules, held: list[Held]) -> list[Held]:
        held = [
            replace(each, boxes=partial(_local_shards, each.tensor), adapter="FSDP1")
            if is_a(each.tensor, "torch.ShardedTensor")  # As in its sharded state dict.
            else each
            for each in held
        ]
        flats = {id(h.flat_param): h.flat_param for _, m in modules if (h := _handle_of(m))}
        flattened = {
            info.module
            for f in flats.values()
            for info in (*f._param_infos, *f._shared_param_infos)
        }
        for prefix, module in modules:
            for key, value in vars(module).items() if module not in flattened else ():
                if isinstance(value, torch.Tensor) and hasattr(value._base, "_fsdp_flattened"):
                    raise InputError(
                        f"{prefix}{key}: FSDP1 has flattened it; pass the wrapped model"
                    )
        if not flats:
            return held
        prefixes: dict[nn.Module, list[str]] = {}
        for prefix, module in modules:
            prefixes.setdefault(module, []).append(prefix)
        ours = {each.name: each for flat in flats.values() for each in _flattened(flat, prefixes)}
        others = [each for each in held if each.name not in ours and id(each.tensor) not in flats]
        # A tie goes by its first name, so the model's own order matters.
        order = {module: place for place, module in enumerate(prefixes)}
        return sorted([*ours.values(), *others], key=lambda each: order[each.module])

"""DeepSpeed: ZeRO-3's flat partitions, and the f32 master copies of every stage."""

import contextlib
import inspect
import itertools
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch

from sameseed.errors import InputError
from sameseed.torch._adapters.adapter import Adapter
from sameseed.torch._adapters.held import Boxes, Held, Modules, flat_boxes, whole_copy

_EARLIER = "call init_ before deepspeed.initialize"


@contextlib.contextmanager
def outside_zero_init() -> Iterator[Any]:
    """Suspends the zero.Init that the caller is inside, and gives it. Otherwise it gives None."""
    module: Any = sys.modules.get("deepspeed.runtime.zero.partition_parameters")
    if (context := getattr(module, "top_level_context", None)) is None:
        yield None
        return
    module.shutdown_init_context()
    try:
        yield context
    finally:
        module.restore_init_context()


def _is_gathered(parameter: Any) -> bool:
    return parameter.ds_status.name == "AVAILABLE"


def _begin(parameter: Any) -> int:
    return parameter.ds_tensor.ds_numel * torch.distributed.get_rank(parameter.ds_process_group)


def _boxes(parameter: Any) -> Boxes:
    """A gathered parameter is what the next pass will use, so its partition is then a copy."""
    if _is_gathered(parameter):
        return flat_boxes(parameter.ds_shape, 0, parameter.detach().view(-1))
    return flat_boxes(parameter.ds_shape, _begin(parameter), parameter.ds_tensor)


def _has_master(parameter: Any) -> bool:
    optimizer = getattr(parameter, "_z3_optimizer", None)
    return optimizer is not None and optimizer.get_param_id(parameter) in optimizer.grad_position


def _partition_copies(parameter: Any) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    begin, partition = _begin(parameter), parameter.ds_tensor.detach()
    own = partition[: max(0, math.prod(parameter.ds_shape) - begin)]
    if _is_gathered(parameter):
        own = parameter.detach().view(-1)[begin : begin + len(own)]
        yield own, partition[: len(own)]
    if _has_master(parameter) and not parameter._z3_optimizer.swap_optimizer:
        master, _ = parameter._z3_optimizer._get_fp32_opt_state_partition(parameter, True)
        yield own, master.detach()[: len(own)]


def _partitioned(held: Held) -> Held:
    parameter: Any = held.tensor
    partition = parameter.ds_tensor
    if parameter.ds_status.name == "INFLIGHT":
        raise InputError(f"{held.name}: DeepSpeed is gathering it; finish the step first")
    if held.adapter or partition.final_location == "nvme" or partition.dtype != parameter.dtype:
        raise InputError(
            f"{held.name}: ZeRO-3 is not followed onto NVMe, when it quantizes, or over other "
            f"sharding; build the model without zero.Init, and {_EARLIER}"
        )
    hidden = parameter.ds_secondary_tensor is not None or (
        _has_master(parameter) and parameter._z3_optimizer.swap_optimizer
    )
    return replace(
        held,
        shape=parameter.ds_shape,
        boxes=partial(_boxes, parameter),
        adapter="DeepSpeed",
        copies=partial(_partition_copies, parameter),
        unwritable=f"DeepSpeed has a copy that is out of reach; {_EARLIER}" if hidden else "",
    )


def _fragment(parameter: Any) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    mapping = parameter._hp_mapping
    where = mapping.lp_fragment_address
    own = parameter.detach().view(-1)[where.start : where.start + where.numel]
    yield own, mapping.hp_fragment.detach()


def _kept_without_zero(modules: Modules) -> dict[int, Any]:
    """By each parameter's id, its master copy, or None if that is out of reach.

    These optimizers leave no mark on a parameter, but the engine's hook leads to them.
    """
    kept: dict[int, Any] = {}
    for _, module in modules:
        for hook in module._forward_pre_hooks.values():
            if getattr(hook, "__qualname__", "").startswith("DeepSpeedEngine."):
                optimizer = inspect.getclosurevars(hook).nonlocals["self"].optimizer
                if type(optimizer).__name__ in ("FP16_Optimizer", "FP16_UnfusedOptimizer"):
                    masters = itertools.chain(*getattr(optimizer, "fp32_groups", ()))
                    for parameter in itertools.chain(*optimizer.fp16_groups):
                        kept[id(parameter)] = next(masters, None)
    return kept


class DeepSpeed(Adapter):
    name = "DeepSpeed"
    trainer_marks = frozenset({"_hp_mapping", "ds_id"})
    wrappers: ClassVar = {"deepspeed.DeepSpeedEngine": "module"}

    def adapt(self, modules: Modules, held: list[Held]) -> list[Held]:
        kept = _kept_without_zero(modules)

        def adapted(each: Held) -> Held:
            if vars(each.tensor).get("ds_tensor") is not None:
                return _partitioned(each)
            if vars(each.tensor).get("_hp_mapping") is not None:
                return replace(each, copies=partial(_fragment, each.tensor))
            if (master := kept.get(id(each.tensor))) is not None:
                return replace(each, copies=partial(whole_copy, each.tensor, master))
            if id(each.tensor) in kept:
                return replace(
                    each, unwritable=f"its optimizer already has a master copy; {_EARLIER}"
                )
            return each

        return [adapted(each) for each in held]

"""Tensors that a manifest ties, but that a model holds apart."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters import ADAPTERS
from sameseed.torch._adapters.dtensor import is_fsdp2
from sameseed.torch._adapters.held import Held
from sameseed.torch._kinds import is_a
from sameseed.torch._matching import Match
from sameseed.torch._model import StateDict, modules_of

_TRAINER_MARKS = {mark for adapter in ADAPTERS for mark in adapter.trainer_marks}
_REDUCERS = ("torch.DistributedDataParallel", "deepspeed.DeepSpeedEngine")


def broken_ties(model: nn.Module, matches: Sequence[Match]) -> list[tuple[Match, Match]]:
    """Each tensor that should be an earlier one, and that one.

    Two tensors of one name are replicas, as on two stages of a pipeline. A state dict that has
    been saved or gathered has a copy under each name of a tie.
    """
    if isinstance(model, StateDict):
        return []
    firsts: dict[tuple[str, int], Match] = {}
    pairs = [(each, firsts.setdefault((each.plan.name, each.part), each)) for each in matches]
    return [(each, first) for each, first in pairs if each.held.name != first.held.name]


def _kind(held: Held) -> object:
    sharding = [getattr(held.tensor, key, None) for key in ("device_mesh", "placements")]
    return held.tensor.dtype, held.tensor.shape, sharding


def _inside(model: nn.Module, is_wrapper: Callable[[nn.Module], bool]) -> set[nn.Module]:
    return {
        inner for _, outer in modules_of(model) if is_wrapper(outer) for inner in outer.modules()
    }


def _is_even(tensor: Any) -> bool:
    ranks = [1] * tensor.dim()
    for axis, placement in enumerate(tensor.placements):
        if hasattr(placement, "dim"):
            ranks[placement.dim] *= tensor.device_mesh.size(axis)
    return not any(size % count for size, count in zip(tensor.shape, ranks, strict=True))


def _obstacle(model: nn.Module, a: Held, b: Held) -> str:
    wrapped = _inside(model, lambda module: any(is_a(module, kind) for kind in _REDUCERS))
    for each in (a, b):
        marked = vars(each.tensor).keys() & _TRAINER_MARKS
        if each.module in wrapped or each.adapter == "FSDP1" or marked:
            return "a wrapper or an optimizer already has them as two"
        if (
            each.adapter == "DTensor"
            and each.module in _inside(model, is_fsdp2)
            and not _is_even(each.tensor)
        ):
            return "FSDP2 would pad their uneven shards apart again"
    devices = {each.tensor.device for each in (a, b) if not each.tensor.is_meta}
    if _kind(a) != _kind(b) or len(devices) > 1:
        return "they differ in dtype, device or sharding"
    if b.key in b.module._parameters and not isinstance(a.tensor, nn.Parameter):
        return "the first is a buffer, and the second a parameter"
    return ""


def require_mendable(model: nn.Module, broken: Sequence[tuple[Match, Match]]) -> None:
    for each, first in broken:
        if obstacle := _obstacle(model, first.held, each.held):
            raise InputError(
                f"{first.held.name} and {each.held.name} are tied in the manifest but not in the "
                f"model, and init_ cannot tie them: {obstacle}; tie them before sharding, wrapping "
                "or moving the model"
            )


def mend(matches: Sequence[Match], broken: Sequence[tuple[Match, Match]]) -> None:
    # Accelerate's init_empty_weights leaves a tie as two parameters over one meta tensor.
    for match in matches:
        one = match.held.tensor
        for held in match.ties if one.is_meta else ():
            if (type(held.tensor), held.tensor.requires_grad) == (type(one), one.requires_grad):
                setattr(held.module, held.key, one)
    for each, first in broken:
        for held in (each.held, *each.ties):
            setattr(held.module, held.key, first.held.tensor)

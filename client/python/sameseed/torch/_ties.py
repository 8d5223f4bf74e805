"""Tensors that a manifest ties, but that a model holds apart."""

from collections.abc import Sequence

from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import is_fsdp2
from sameseed.torch._adapters.held import Held
from sameseed.torch._matching import Match
from sameseed.torch._model import is_a, modules_of

# What a tensor bears once DeepSpeed or Megatron is keeping its gradient.
_TRAINER_MARKS = {"_hp_mapping", "main_grad", "main_param", "ds_id"}


def broken_ties(matches: Sequence[Match]) -> list[tuple[Match, Match]]:
    """Each tensor that should be an earlier one, and that one.

    Two tensors of one name are replicas, as on two stages of a pipeline.
    """
    firsts: dict[tuple[str, bool], Match] = {}
    pairs = [(each, firsts.setdefault((each.plan.name, each.is_scales), each)) for each in matches]
    return [(each, first) for each, first in pairs if each.held.name != first.held.name]


def _kind(held: Held) -> object:
    sharding = [getattr(held.tensor, key, None) for key in ("device_mesh", "placements")]
    return held.tensor.dtype, held.tensor.shape, sharding


def _obstacle(model: nn.Module, a: Held, b: Held) -> str:
    wrapped = {
        inner
        for _, module in modules_of(model)
        if is_fsdp2(module)
        or is_a(module, "torch.DistributedDataParallel")
        or is_a(module, "deepspeed.DeepSpeedEngine")
        for inner in module.modules()
    }
    for each in (a, b):
        if (
            each.module in wrapped
            or each.adapter == "FSDP1"
            or vars(each.tensor).keys() & _TRAINER_MARKS
        ):
            return "a wrapper or an optimizer already has them as two"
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


def mend(broken: Sequence[tuple[Match, Match]]) -> None:
    for each, first in broken:
        for held in (each.held, *each.ties):
            setattr(held.module, held.key, first.held.tensor)

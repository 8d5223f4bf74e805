"""Which elements of a model's tensors this rank holds, whichever framework shards them."""

from functools import partial

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters import ADAPTERS, dtensor
from sameseed.torch._adapters.held import Held
from sameseed.torch._model import OUTSIDE, modules_of, own_tensors

# Attributes by which a tensor says that it is a shard, and the adapter that follows each, if any.
_MARKS = {
    **{mark: (value, each.name) for each in ADAPTERS for mark, value in each.shard_marks.items()},
    "__fsdp_param__": (True, None),
    "is_model_parallel": (True, None),
    "model_parallel": (True, None),
}


def refuse_unknown_shard(name: str, tensor: torch.Tensor, adapter: str, advice: str) -> None:
    for mark, (value, follower) in _MARKS.items():
        if vars(tensor).get(mark) is value and follower != adapter:
            raise InputError(
                f"{name}: its {mark}={value} says that it is a shard, but not of what; {advice}"
            )


def held_by(model: nn.Module) -> list[Held]:
    """One entry for each name of the model's state_dict."""
    modules = modules_of(model)
    held = [
        Held(
            prefix + key,
            module,
            key,
            tensor,
            tensor.shape,
            dtensor.place_of(tensor),
            partial(dtensor.local_shards, prefix + key, tensor),
            "DTensor" if dtensor.is_dtensor(tensor) else "",
        )
        for prefix, module in modules
        if not prefix.startswith(OUTSIDE)
        for key, tensor in own_tensors(module)
    ]
    for adapter in ADAPTERS:
        held = [each for each in adapter.adapt(modules, held) if not each.name.startswith(OUTSIDE)]
    advice = "pass the whole of a model that sameseed follows, or use fill_(shape=, slice=)"
    places: dict[str, object] = {}
    for each in held:
        refuse_unknown_shard(each.name, each.tensor, each.adapter, advice)
        if places.setdefault(each.name, each.place) != each.place and not each.may_repeat:
            raise InputError(f"{each.name}: two of the modules have it; put them in a ModuleDict")
    return held


def reshard(model: nn.Module) -> None:
    """After a forward pass, FSDP may show gathered copies in place of the real shards."""
    for _, module in modules_of(model):
        if dtensor.is_fsdp2(module):
            module.reshard()
        for adapter in ADAPTERS:
            adapter.reshard(module)


def adopt(model: nn.Module) -> None:
    """Has FSDP2 take up parameters that have been replaced, or given memory."""
    for _, module in modules_of(model):
        if dtensor.is_fsdp2(module):
            module._apply(lambda tensor: tensor, recurse=False)

"""A model's tensors under the names that they have before any wrapper, matched to a manifest."""

import difflib
from collections.abc import Iterator, Set
from dataclasses import dataclass

import torch
from torch import nn

from sameseed import _core
from sameseed._manifest import Entry
from sameseed.errors import InputError
from sameseed.torch._memory import Shard
from sameseed.torch._shards import is_dtensor, local_of, local_shards

# The attributes under which compile and checkpoint wrappers keep the module that they wrap.
_WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}


def modules_of(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Every module, with the prefix of its tensors' names."""
    yield prefix, module
    parallel = isinstance(module, nn.parallel.DistributedDataParallel | nn.DataParallel)
    for key, child in module._modules.items():
        if child is not None:
            hidden = key in _WRAPPED or (parallel and key == "module")
            yield from modules_of(child, prefix if hidden else f"{prefix}{key}.")


def tensors_of(model: nn.Module, persistent: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    """The parameters and buffers of the state_dict, or else the buffers that it leaves out."""
    if not isinstance(model, nn.Module):
        raise InputError(f"model: must be a torch.nn.Module, not {type(model).__name__}")
    for prefix, module in modules_of(model):
        for key, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None and (key not in module._non_persistent_buffers_set) == persistent:
                yield prefix + key, tensor


def place_of(tensor: torch.Tensor) -> object:
    """Equal for tied tensors, whether they are one object or two over the same memory."""
    if is_dtensor(tensor) or not tensor.numel() or type(tensor.detach()) is not torch.Tensor:
        return id(tensor)
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def fsdp_modules(model: nn.Module) -> list[nn.Module]:
    return [module for _, module in modules_of(model) if hasattr(type(module), "_get_fsdp_state")]


def reshard(model: nn.Module) -> None:
    """After a forward pass, FSDP2 may show gathered copies in place of the real shards."""
    for module in fsdp_modules(model) if isinstance(model, nn.Module) else ():
        module.reshard()


@dataclass(frozen=True)
class Match:
    """A tensor of the model, and its plan in the tensor's own dtype."""

    name: str
    tensor: torch.Tensor
    plan: _core.Plan
    is_scales: bool = False

    def whole(self) -> _core.Task:
        return self.plan.tasks(self.plan.box(""))[self.is_scales]

    def shards(self) -> list[Shard]:
        if self.is_scales:
            return [Shard(self.whole(), local_of(self.tensor))]
        held = local_shards(self.name, self.tensor)
        return [Shard(self.plan.tasks(box)[0], view) for box, view in held]


def _match(name: str, tensor: torch.Tensor, plan: _core.Plan, is_scales: bool) -> Match:
    match = Match(
        name, tensor, plan if is_scales else plan.with_dtype(str(tensor.dtype)), is_scales
    )
    shape = match.whole().shape
    if shape != list(tensor.shape):
        raise InputError(
            f"{name} has shape {list(tensor.shape)} in the model, but {shape} in the manifest"
        )
    if is_scales and (tensor.dtype != torch.float32 or is_dtensor(tensor)):
        raise InputError(f"{name}: scales must be a plain f32 tensor")
    return match


def match_model(model: nn.Module, entries: dict[str, Entry], required: Set[str]) -> list[Match]:
    """One match for each distinct tensor that has an entry, as those of the required names must.

    The model may hold only some of the entries.
    """
    plans = {name: (entry.plan, False) for name, entry in entries.items()}
    for name, entry in entries.items():
        if entry.plan.scaled:
            suffix = entry.plan.tasks(entry.plan.box(""))[1].name.removeprefix(entry.plan.name)
            plans[name + suffix] = (entry.plan, True)
    groups: dict[object, list[tuple[str, torch.Tensor]]] = {}
    for name, tensor in tensors_of(model):
        groups.setdefault(place_of(tensor), []).append((name, tensor))

    matches, missing = [], []
    for group in groups.values():
        known = [(name, tensor) for name, tensor in group if name in plans]
        if not known:
            missing += [name for name, _ in group if name in required][:1]
        elif len({plans[name][0].name for name, _ in known}) > 1:
            names = " and ".join(name for name, _ in known)
            raise InputError(f"{names} are tied in the model, but not in the manifest; use same_as")
        else:
            matches.append(_match(*known[0], *plans[known[0][0]]))
    if missing:
        near = difflib.get_close_matches(missing[0], plans, 1)
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        advice = f"; its nearest name is {near[0]!r}" if near else ""
        owner = "layout" if any(e.plan.operands for e in entries.values()) else "manifest"
        raise InputError(f"the {owner} has no {missing[0]!r}{more}{advice}")
    return matches

"""A model's modules and tensors, under the names that they have with no wrapper and no mesh."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from types import MethodType
from typing import Any, TypeAlias

import torch
from torch import nn

from sameseed.errors import InputError
from sameseed.torch._adapters import ADAPTERS
from sameseed.torch._kinds import kinds_of

Model: TypeAlias = nn.Module | Sequence[nn.Module]
Weights: TypeAlias = Model | Mapping[str, Any]

# The attributes under which compile, checkpoint and FSDP1 wrappers keep the module that they wrap.
_WRAPPED = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_HOLDERS = (torch.Tensor, nn.Module, list, tuple, dict)

# Other wrappers, each with the one child that counts.
_WRAPPERS = {
    "torch.DistributedDataParallel": "module",
    "torch.DataParallel": "module",
    "lightning._FabricModule": "_forward_module",
    "lightning_fabric._FabricModule": "_forward_module",
    **{kind: child for adapter in ADAPTERS for kind, child in adapter.wrappers.items()},
}


class Chunks(nn.ModuleList):
    """The stages of a pipeline that one rank holds."""


# Starts the prefix of a module whose tensors are no business of ours.
OUTSIDE = "\0"


class Within(nn.Module):
    """Some of a parent's modules. The others are there too, since they may shard or wrap those.

    `prefixes` leads from each chosen module's prefix in the parent to the one that it has here.
    """

    def __init__(self, parent: nn.Module, prefixes: Mapping[str, str]) -> None:
        super().__init__()
        self.parent, self.prefixes = parent, prefixes

    def renamed(self, prefix: str) -> str:
        old = next((each for each in self.prefixes if prefix.startswith(each)), None)
        return OUTSIDE + prefix if old is None else self.prefixes[old] + prefix[len(old) :]


class StateDict(nn.Module):
    """Its buffers have the dictionary's keys.

    Attributes:
        extra_states: What modules have saved with get_extra_state, by key.
    """

    def __init__(self, state: Mapping[str, object]) -> None:
        super().__init__()
        self.extra_states: dict[str, object] = {}
        for key, value in state.items():
            if str(key).rpartition(".")[2] == "_extra_state":
                self.extra_states[str(key)] = value
                continue
            if not isinstance(value, torch.Tensor):
                raise InputError(f"{key}: a state dict holds tensors, not {type(value).__name__}")
            name = ".".join(part for part in str(key).split(".") if part not in _WRAPPED)
            if name.endswith("_flat_param"):
                raise InputError(f"{key}: is one rank's part of several tensors; pass the model")
            if self._buffers.setdefault(name, value) is not value:
                raise InputError(f"{name}: the state dict has it both with a wrapper and without")


def as_module(model: Model, names: Sequence[str] = ()) -> nn.Module:
    """`names` are the manifest's. They say whether it was traced inside a wrapper."""
    if isinstance(model, list | tuple):
        return Chunks(as_module(chunk, names) for chunk in model)
    if not isinstance(model, nn.Module):
        raise InputError(
            f"model: must be a torch.nn.Module, not {type(model).__name__}; if that holds the "
            "module, pass the module, or have the builder return it"
        )
    for adapter in ADAPTERS:
        model = adapter.unwrap(model, names)
    return model


def module_to_read(weights: Weights, names: Sequence[str] = ()) -> nn.Module:
    """As `as_module`, but a state dict will do."""
    return StateDict(weights) if isinstance(weights, Mapping) else as_module(weights, names)


def _numbering(module: nn.Module, key: str) -> list[str] | None:
    if not isinstance(module._modules[key], nn.ModuleList):
        return None
    return next(filter(None, (adapter.numbering(module, key) for adapter in ADAPTERS)), None)


def modules_of(model: nn.Module) -> list[tuple[str, nn.Module]]:
    """Every module, with the prefix of its tensors' names."""
    found: list[tuple[str, nn.Module]] = []
    _add_modules(model, "", None, found)
    return found


def _add_modules(
    module: nn.Module, prefix: str, numbers: list[str] | None, found: list[tuple[str, nn.Module]]
) -> None:
    if isinstance(module, Within):
        found.extend((module.renamed(old), inner) for old, inner in modules_of(module.parent))
        return
    found.append((prefix, module))
    if not module._modules:
        return
    wrapped = [_WRAPPERS[kind] for kind in kinds_of(module) & _WRAPPERS.keys()]
    for index, (key, child) in enumerate(module._modules.items()):
        if child is not None and key in (wrapped or [key]):
            hidden = wrapped or key in _WRAPPED or isinstance(module, Chunks)
            inner = prefix if hidden else f"{prefix}{numbers[index] if numbers else key}."
            _add_modules(child, inner, _numbering(module, key), found)


def own_tensors(module: nn.Module, persistent: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    for key, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and (key not in module._non_persistent_buffers_set) == persistent:
            yield key, tensor


def tensors_of(model: nn.Module, persistent: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    """The parameters and buffers of the state_dict, or else the buffers that it leaves out."""
    for prefix, module in modules_of(model):
        for key, tensor in () if prefix.startswith(OUTSIDE) else own_tensors(module, persistent):
            yield prefix + key, tensor


def is_recomputed(module: nn.Module, key: str) -> bool:
    """Whether a hook sets this attribute before each pass, as weight and spectral norm do."""
    return bool({f"{key}_g", f"{key}_orig"} & module._parameters.keys())


def _tensors_within(
    name: str, value: Any, registered: Set[int], depth: int = 3
) -> Iterator[tuple[str, torch.Tensor]]:
    """`registered` has the ids of the modules and tensors to pass over."""
    items: Iterable[tuple[object, Any]] = ()
    if id(value) in registered:
        return
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        yield name, value
    elif isinstance(value, nn.Module):
        items = [*value.named_parameters(), *value.named_buffers()]
    elif type(value) in (list, tuple, dict) and depth:
        items = value.items() if type(value) is dict else enumerate(value)
    for key, item in items:
        yield from _tensors_within(f"{name}.{key}", item, registered, depth - 1)


def attributes_of(model: nn.Module) -> Iterator[tuple[str, str, torch.Tensor]]:
    """The tensors that modules keep without registering them, in lists and dicts too.

    Each has its own name and its attribute's, such as "tables.0" and "tables".
    """
    modules = modules_of(model)
    registered = {
        id(each) for _, m in modules for each in (m, *m._parameters.values(), *m._buffers.values())
    }
    for prefix, module in modules:
        for key, value in () if prefix.startswith(OUTSIDE) else vars(module).items():
            if key not in _OF_EVERY_MODULE and isinstance(value, _HOLDERS):
                for name, tensor in _tensors_within(prefix + key, value, registered):
                    if not is_recomputed(module, key):
                        yield name, prefix + key, tensor


def with_stand_ins(
    module: nn.Module, stand_in: Callable[[nn.Module, str, torch.Tensor], torch.Tensor]
) -> nn.Module:
    """A copy on which init code harms nothing. `stand_in` takes a module, a key and its tensor."""
    made: dict[int, Any] = {}  # So that ties hold.

    def copy_of(owner: nn.Module, key: str, value: Any) -> Any:
        if id(value) in made:
            return made[id(value)]
        if isinstance(value, nn.Module):
            made[id(value)] = new = object.__new__(type(value))
            for name, held in vars(value).items():
                vars(new)[name] = copy_of(value, name, held)
        elif isinstance(value, torch.Tensor):
            new = stand_in(owner, key, value)
            if isinstance(value, nn.Parameter):
                new = nn.Parameter(new, value.requires_grad)
                vars(new).update(vars(value) if type(value) is nn.Parameter else {})
            made[id(value)] = new
        elif isinstance(value, functools.partial):
            arguments = (copy_of(owner, key, each) for each in value.args)
            return functools.partial(value.func, *arguments, **value.keywords)
        elif isinstance(value, MethodType) and isinstance(value.__self__, nn.Module):
            return MethodType(value.__func__, copy_of(owner, key, value.__self__))
        elif type(value) in (dict, OrderedDict):
            made[id(value)] = new = type(value)()
            new.update({name: copy_of(owner, name, held) for name, held in value.items()})
        elif type(value) in (list, tuple, set):
            return type(value)(copy_of(owner, key, each) for each in value)
        else:
            return value
        return made[id(value)]

    return copy_of(module, "", module)

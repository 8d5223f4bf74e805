"""Refuses a model whose own init method never ran, and that so still has torch.nn's defaults."""

import functools
import inspect
import warnings
import zlib
from collections.abc import Callable, Iterator, Set
from typing import Any

import torch
from torch import nn

from sameseed._tracing.formula import UNSET
from sameseed.errors import TraceError
from sameseed.torch._model import modules_of, with_stand_ins
from sameseed.torch._trace.describe import description_of
from sameseed.torch._trace.guard import Guard
from sameseed.torch._trace.pages import LEAST_RESERVED, reserve
from sameseed.torch._trace.provenance import Provenance, is_init_name, words_of
from sameseed.torch._trace.recorder import Recorder
from sameseed.torch._trace.seeds import Seeds
from sameseed.torch._trace.storage import Storages

# What the argument of a method that is meant for Module.apply is called.
_MODULE_ARGUMENTS = {"m", "mod", "module", "submodule", "layer"}

# Their constructors are the whole init, unless told to skip it. So their private methods are only
# helpers, and their public ones matter only if they would replace a default of torch.nn's.
_LIBRARIES = {"diffusers", "timm", "torchvision", "transformers"}


def _package_of(kind: type, name: str) -> str:
    """The one that defines this method of the class."""
    owner = next((each for each in kind.__mro__ if name in vars(each)), kind)
    return owner.__module__.partition(".")[0]


@functools.lru_cache(1 << 10)
def _init_methods(kind: type) -> list[str]:
    """Public ones first."""
    found = [
        name
        for name in sorted(filter(is_init_name, dir(kind)), key=lambda n: (n.startswith("_"), n))
        if callable(getattr(kind, name, None)) and not isinstance(getattr(kind, name), type)
    ]
    passed_over = {name: {"torch", *_LIBRARIES} if name[0] == "_" else {"torch"} for name in found}
    return [name for name in found if _package_of(kind, name) not in passed_over[name]]


def _required(method: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, each in inspect.signature(method).parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _is_for_apply(required: list[str]) -> bool:
    return len(required) == 1 and required[0] in _MODULE_ARGUMENTS


def _line(module: nn.Module, name: str, is_root: bool) -> str:
    """The argument that would run this method."""
    kind, required = type(module).__name__, _required(getattr(module, name))
    subject = "model" if is_root else "m"
    if _is_for_apply(required):
        call = f"{subject}.apply({subject}.{name})"
    elif is_root and not required and name not in vars(module):
        return f"init={kind}.{name}"
    else:
        call = f"{subject}.{name}({', '.join(f'{each}=...' for each in required)})"
    each = f"[{call} for m in model.modules() if isinstance(m, {kind})]"
    return f"init=lambda model: {call if is_root else each}"


def _summary(tensor: torch.Tensor, storages: Storages) -> object:
    """Equal for tensors with the same values, or with the same distributions."""
    is_large = storages.is_real(tensor) and tensor.nbytes >= LEAST_RESERVED
    if is_large and (tensor != tensor.flatten()[0]).any():
        return zlib.crc32(tensor.contiguous().view(torch.uint8).cpu().numpy())
    found = description_of(tensor, storages, is_buffer=False)
    return repr(getattr(found, "fields", found))


class _Search:
    """`judged` has the ids of the parameters whose traced values the manifest will hold."""

    def __init__(self, storages: Storages, provenance: Provenance, judged: Set[int]) -> None:
        self._storages, self._provenance, self._judged = storages, provenance, judged

    def _is_default(self, parameter: torch.Tensor) -> bool:
        if self._provenance.of(parameter).is_default:
            return True
        is_lazy = not self._storages.is_real(parameter)
        return is_lazy and self._storages.read(parameter)[0].formula is UNSET

    def _changed_by(self, module: nn.Module, name: str, keys: list[str]) -> list[str] | None:
        """Which of these tensors the method changes in a copy, or None if it cannot be run."""
        storages = Storages()

        def stand_in(_: nn.Module, __: str, tensor: torch.Tensor) -> torch.Tensor:
            if self._storages.is_real(tensor):
                return tensor.detach().clone()
            copy = reserve(tensor.shape, tensor.dtype)
            storages.write(copy, self._storages.read(tensor), "copy")
            return copy

        def described(copy: nn.Module) -> dict[str, object]:
            """A tie is described by its first name."""
            tensors = dict([*copy.named_parameters(remove_duplicate=False), *copy.named_buffers()])
            firsts = {id(tensor): key for key, tensor in reversed(tensors.items())}
            return {
                key: (firsts[id(tensors[key])], _summary(tensors[key].detach(), storages))
                for key in keys
                if key in tensors
            }

        required = _required(getattr(module, name))
        if required and not _is_for_apply(required):
            return None
        try:
            before = described(copy := with_stand_ins(module, stand_in))
            with Seeds() as seeds, warnings.catch_warnings(action="ignore"):
                recorder = Recorder(storages, seeds, Provenance())
                with Guard(recorder), recorder, torch.no_grad():
                    copy.apply(getattr(copy, name)) if required else getattr(copy, name)()
            seeds.rewind()
            after = described(copy)
        except Exception:  # It may need anything, such as a process group or a device.
            return None
        return [key for key in before if before[key] != after.get(key, before[key])]

    def _has_run(self, module: nn.Module, name: str) -> bool:
        method = getattr(module, name)
        if name in vars(module) or getattr(method, "__self__", None) is module:
            return self._provenance.ran_on(name, module)
        return self._provenance.ran(getattr(inspect.unwrap(method), "__code__", None))

    def left_by(self, module: nn.Module, name: str) -> tuple[str, bool] | None:
        """A tensor that is not as meant because this method never ran, and whether that is sure."""
        if self._has_run(module, name):
            return None
        named = module.named_parameters(remove_duplicate=False)
        beneath = {key: p for key, p in named if id(p) in self._judged}
        if not (defaults := [key for key, p in beneath.items() if self._is_default(p)]):
            return None
        every = [*beneath, *(key for key, _ in module.named_buffers())]
        keys = defaults if _package_of(type(module), name) in _LIBRARIES else every
        if (changed := self._changed_by(module, name, keys)) is not None:
            return (changed[0], True) if changed else None
        # A copied layer has the values of its original, and init_hidden_states is for each batch.
        is_copy = self._provenance.ran_on_any(name, type(module)) and len(defaults) < len(beneath)
        is_for_data = "states" in words_of(name) and len(words_of(name)) > 2
        return None if is_copy or is_for_data else (defaults[0], False)


def _complaints(model: nn.Module, search: _Search) -> Iterator[str]:
    refused: list[str] = []
    kinds: set[type] = set()
    for prefix, module in modules_of(model):
        if type(module) in kinds or prefix.startswith(tuple(refused)):
            continue
        kind: type = type(module)
        own = [key for key, value in vars(module).items() if callable(value) and is_init_name(key)]
        for name in dict.fromkeys([*_init_methods(kind), *own]):
            if found := search.left_by(module, name):
                key, verb = found[0], "is not" if found[1] else "may not be"
                refused.append(prefix)
                kinds.add(type(module))
                yield (
                    f"{type(module).__name__}.{name} never ran, so {prefix}{key} {verb} what it "
                    f"would make; if your code calls it, add {_line(module, name, module is model)}"
                )


def refuse_unrun(
    model: nn.Module, storages: Storages, provenance: Provenance, judged: Set[int]
) -> None:
    """`judged` has the ids of the parameters whose traced values the manifest will hold."""
    if complaints := list(_complaints(model, _Search(storages, provenance, judged))):
        raise TraceError(
            "\n  ".join(["the model has an init method that the builder never calls:", *complaints])
            + "\nOnly your training code knows whether that is meant. If it does nothing to the "
            "weights after building the model, give init=False. Otherwise give one init= that does "
            "all that it does. To be sure, start the model in the usual way, and compare that with "
            "the manifest by sameseed.torch.audit."
        )

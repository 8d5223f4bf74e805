"""One run of a model's init code under the recorder."""

import contextlib
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
from unittest import mock

import torch
from torch import nn
from torch.overrides import _get_current_function_mode_stack

from sameseed._tracing.formula import Draw
from sameseed._tracing.generators import has_long_numbers, watching
from sameseed._tracing.listing import Override
from sameseed.errors import TraceError
from sameseed.torch._adapters import ADAPTERS
from sameseed.torch._adapters.held import Held
from sameseed.torch._model import (
    as_module,
    attributes_of,
    is_recomputed,
    modules_of,
    tensors_of,
)
from sameseed.torch._trace import caches
from sameseed.torch._trace.chosen import choose
from sameseed.torch._trace.entries import Entries
from sameseed.torch._trace.guard import Guard
from sameseed.torch._trace.interception import intercepting, known_functions
from sameseed.torch._trace.provenance import Provenance
from sameseed.torch._trace.recorder import Recorder
from sameseed.torch._trace.second_phase import refuse_unrun
from sameseed.torch._trace.seeds import Seeds
from sameseed.torch._trace.several_ranks import has_several_ranks, origins_of, refuse_shards
from sameseed.torch._trace.storage import Storages, is_poisoned
from sameseed.torch._trace.unshard import whole_tensors

Init: TypeAlias = Callable[[Any], object] | Literal[False] | None


@dataclass(frozen=True)
class Request:
    """The arguments of `trace` that decide what a run does."""

    build: Callable[[], Any]
    init: Init
    overrides: Mapping[str, Override]
    only: Sequence[str] | None = None


@contextlib.contextmanager
def _without_outer_shortcuts() -> Iterator[None]:
    """The caller may be inside a context that keeps init code from doing its work."""
    with contextlib.ExitStack() as stack:
        for mode in _get_current_function_mode_stack():
            if type(mode).__name__ == "_EmptyInit":  # Lightning's init_module(empty_init=True).
                stack.enter_context(mock.patch.object(mode, "enabled", False))
        # Choosing a device slows every call to PyTorch, so it is done only if need be.
        if not torch.empty(0).is_cpu:
            stack.enter_context(torch.device("cpu"))
        yield


def _refuse_unusual(model: nn.Module) -> None:
    for name, tensor in (*tensors_of(model), *tensors_of(model, persistent=False)):
        if nn.parameter.is_lazy(tensor):
            raise TraceError(f"{name}: is lazy, and has no shape yet; give its module the sizes")
        if tensor.layout != torch.strided:
            raise TraceError(f"{name}: is sparse; keep it as a plain attribute, not in the model")


class Run:
    """Runs the init code, and keeps what it gave.

    Attributes:
        built: What `build` returned, and `model` the same as one module.
        is_spread: Whether each rank has built only its own part.
        buffers: The values of the non-persistent buffers that are not random.
        attributes: The tensors that modules hold without registering them.
        strays: The names of the random ones among those, each with that of its attribute.
        derived: The names that `only` matches, but that are made from other tensors.
        origins: As in `Unsaved`.
        keeps_a_draw: Whether the init code has left a random tensor outside the model.
        use: What it did with generators that are not recorded.
        is_in_doubt: Whether it has values that a second run might not repeat.
        has_inputs: Whether it took values from tensors or arrays that were not seen being made.
    """

    def __init__(self, request: Request, again: bool) -> None:
        """With `again`, whatever should not matter is different."""
        self.storages = Storages(other_poison=again)
        self.provenance = Provenance(follows_roots=request.only is not None)
        with _without_outer_shortcuts():
            self._build(request, again)
            _refuse_unusual(self.model)
            self._stored = list(tensors_of(self.model))
            self._non_persistent = list(tensors_of(self.model, persistent=False))
            self.attributes = list(attributes_of(self.model))
            kept = self._kept_elsewhere()
            self.keeps_a_draw = bool(kept)
            try:
                self._refuse_bypassed()
                self._describe(request)
            finally:
                self.storages.settle((tensor for _, tensor in self._stored), kept)

    def _build(self, request: Request, again: bool) -> None:
        with Seeds(again) as self.seeds, watching(again) as self.use:
            recorder = Recorder(self.storages, self.seeds, self.provenance)
            try:
                with Guard(recorder), recorder:
                    self.built = built = request.build()
                    self.model = built if isinstance(built, nn.Module) else as_module(built)
                    if request.init:
                        with torch.no_grad():
                            request.init(built)
            except BaseException:
                self.storages.settle((), self._emptying_caches([]))
                raise
        self.use.drew |= self.seeds.drew_unseen

    @property
    def registered(self) -> list[tuple[str, torch.Tensor]]:
        """The model's parameters and buffers."""
        return self._stored + self._non_persistent

    def _tensors(self) -> list[tuple[str, torch.Tensor]]:
        return self.registered + [(name, tensor) for name, _, tensor in self.attributes]

    def _kept_elsewhere(self) -> list[int]:
        known = [tensor for _, tensor in self._tensors()]
        for _, module in modules_of(self.model):
            for key, value in list(vars(module).items()):
                if isinstance(value, torch.Tensor) and is_recomputed(module, key):
                    vars(module)[key] = value = value.detach()  # Its graph holds other tensors.
                    known.append(value)
        if not self.storages.kept_elsewhere(known):
            return []
        gc.collect()  # A module that was replaced may be in a cycle of references.
        return self._emptying_caches(known)

    def _emptying_caches(self, known: list[torch.Tensor]) -> list[int]:
        """The random storages that are still kept elsewhere afterwards."""
        if self.storages.kept_elsewhere(known):
            caches.empty_those_holding(self.storages.is_random)
        return self.storages.kept_elsewhere(known)

    def _refuse_bypassed(self) -> None:
        if keys := self.storages.bypassed():
            names = [name for name, t in self._tensors() if t.untyped_storage()._cdata in keys]
            more = f" (and {len(names) - 1} more)" if names[1:] else ""
            raise TraceError(
                f"{names[0] if names else 'a tensor'}{more}: the init code reads or writes it "
                "where tracing cannot follow: in another thread, by pickling, or through a "
                "pointer. Initialize it on the calling thread, and copy it with copy.deepcopy"
            )

    def _describe(self, request: Request) -> None:
        storages, provenance = self.storages, self.provenance
        tensors = every = list(whole_tensors(self.model, storages))
        modules = modules_of(self.model)
        self.is_spread = any(adapter.is_spread(modules, every) for adapter in ADAPTERS)
        self.derived: list[str] = []
        if request.only is not None:
            tensors, self.derived = choose(every, request.only, storages, provenance)
        self.entries = Entries(tensors, storages, request.overrides, self.use)
        given = {held.place for held in tensors if held.name in self.entries.given}
        traced = [held for held in tensors if held.place not in given]
        if request.init is None:
            judged = {id(getattr(held.module, held.key)) for held in traced}
            refuse_unrun(self.model, storages, provenance, judged)
        is_all_ours = all(provenance.was_written(t) or not t.numel() for _, t in self._tensors())
        # With only=, loaded weights are expected.
        self.has_inputs = request.only is None and (provenance.has_inputs or not is_all_ours)
        self.is_in_doubt = self.use.drew or self.has_inputs or any(map(self._is_in_doubt, traced))
        self._describe_unlisted(request)
        tensor_of = dict(self._tensors())
        drawn = [
            Held(name, self.model, name, tensor_of[name], (), name, tuple)
            for name in self.entries.unlisted.entries.keys() - self.entries.given
        ]
        every = [*every, *drawn]
        names = set() if self.is_spread else {held.name for held in (*traced, *drawn)}
        self.origins = origins_of(every, storages, names)
        if has_several_ranks():
            refuse_shards(every, storages, names)

    def _is_in_doubt(self, held: Held) -> bool:
        """A number with many digits may have been drawn, unless PyTorch worked it out."""
        entry = self.entries.listing.entries[held.name]
        values = repr([entry.get(key) for key in ("init", "then", "parts", "norm", "normalize")])
        if "computed" in entry or "literal(" in values:
            return True
        if not has_long_numbers(values) or self.provenance.of(held.tensor).is_default:
            return False
        patches = [] if self.storages.is_real(held.tensor) else self.storages.read(held.tensor)
        draws = [each.formula for each in patches if isinstance(each.formula, Draw)]
        return not draws or not all(draw.fans and not draw.steps for draw in draws)

    def _describe_unlisted(self, request: Request) -> None:
        self.buffers: dict[str, torch.Tensor] = {}
        self.strays: dict[str, str] = {}
        if request.only is not None:
            return
        storages = self.storages
        for name, buffer in self._non_persistent:
            if buffer.is_meta:
                continue
            if storages.is_random(buffer):
                self.entries.add_unlisted(name, buffer)
            elif storages.realize(buffer) and not is_poisoned(buffer):
                self.buffers[name] = buffer.detach()
        owned = {tensor.untyped_storage()._cdata for _, tensor in self.registered}
        for name, attribute, tensor in self.attributes:
            if tensor.untyped_storage()._cdata not in owned and storages.is_random(tensor):
                self.strays[name] = attribute
                self.entries.add_unlisted(name, tensor)


def run(request: Request, again: bool = False) -> Run:
    functions = known_functions()
    try:
        with intercepting(functions), contextlib.ExitStack() as stack:
            for adapter in ADAPTERS:
                stack.enter_context(adapter.while_tracing())
            done = Run(request, again)
        if not done.entries.listing.failures or known_functions() <= functions:
            return done
    except TraceError:
        if known_functions() <= functions:
            raise
    # The init code imported more init functions on its way, too late for them to be intercepted.
    return run(request, again)

"""trace: a model's own init code as a manifest."""

import contextlib
import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from sameseed._manifest import Manifest
from sameseed._tracing.formula import UNSET, Draw, Unknown
from sameseed._tracing.listing import UNSTEADY, Override
from sameseed.errors import InputError, TraceError
from sameseed.torch._adapters import megatron
from sameseed.torch._group import Group, ranks_of
from sameseed.torch._model import Chunks, as_module, modules_of, tensors_of
from sameseed.torch._trace.entries import Entries
from sameseed.torch._trace.guard import Guard
from sameseed.torch._trace.interception import intercepting, known_functions
from sameseed.torch._trace.operators import tensors_in
from sameseed.torch._trace.recorder import Recorder
from sameseed.torch._trace.storage import Storages, is_poisoned
from sameseed.torch._trace.unshard import merged, whole_tensors

# The generator's state as a trace begins. It is not the caller's, which a seed in the init code
# could then happen to repeat.
_FIRST_SEED = 0x5A3E_5EED_7ACE_0001


def _other_generators() -> object:
    _, key, *rest = np.random.get_state()
    return random.getstate(), bytes(key), rest


def _random_attributes(model: nn.Module, storages: Storages) -> Iterator[str]:
    """Those that are neither parameters nor buffers, nor worked out from them for each pass."""
    registered = (*tensors_of(model), *tensors_of(model, persistent=False))
    owned = {tensor.untyped_storage()._cdata for _, tensor in registered}
    for prefix, module in modules_of(model):
        for key, value in vars(module).items():
            if {f"{key}_g", f"{key}_orig"} & module._parameters.keys():
                continue
            formulas = (
                held.formula
                for tensor in tensors_in(list(value.values()) if type(value) is dict else value)
                if tensor.layout == torch.strided and not storages.is_real(tensor)
                if tensor.untyped_storage()._cdata not in owned
                for held in storages.read(tensor)
            )
            if any(isinstance(f, Draw | Unknown) and f is not UNSET for f in formulas):
                yield prefix + key


@dataclass
class _Run:
    """What one run of the init code gave."""

    title: str
    is_spread: bool  # Whether each rank has built only its own part.
    entries: Entries
    buffers: dict[str, torch.Tensor]  # Those that are not persistent.
    strays: list[str]  # Random attributes.
    tainted: bool  # Whether it used NumPy's or Python's global generator.


def _run(build: Callable[[], nn.Module], overrides: Mapping[str, Override], again: bool) -> _Run:
    functions = known_functions()
    try:
        with intercepting(functions), megatron.without_talking():
            return _record(build, overrides, Storages(other_poison=again))
    except TraceError:
        if known_functions() <= functions:
            raise
    # The init code imported more init functions on its way, too late for them to be intercepted.
    return _run(build, overrides, again)


def _record(
    build: Callable[[], nn.Module], overrides: Mapping[str, Override], storages: Storages
) -> _Run:
    recorder = Recorder(storages)
    before = _other_generators()
    # Choosing a device slows every call to PyTorch, so it is done only if need be.
    with contextlib.nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(_FIRST_SEED)
            with Guard(recorder), recorder:
                model = build()
        tainted = _other_generators() != before
        model = as_module(model) if not isinstance(model, nn.Module) else model
        stored = [tensor for _, tensor in tensors_of(model)]
        tensors = list(whole_tensors(model, storages))
        is_spread = megatron.is_spread(list(modules_of(model)), tensors)
        entries = Entries(tensors, storages, overrides, tainted)
        if not is_spread:
            entries.listing.require_complete(overrides)
        buffers = {
            name: buffer.detach()
            for name, buffer in tensors_of(model, persistent=False)
            if not tainted
            and not buffer.is_meta
            and storages.realize(buffer)
            and not is_poisoned(buffer)
        }
        strays = list(_random_attributes(model, storages))
        storages.settle(unwanted=stored)
    return _Run(
        type(model[0] if isinstance(model, Chunks) else model).__name__,
        is_spread,
        entries,
        buffers,
        strays,
        tainted,
    )


def _unsteady(first: Entries, second: Entries) -> dict[str, str]:
    """Other libraries' generators are not recorded, but show as a difference between two runs."""

    def bits(values: torch.Tensor) -> torch.Tensor:
        return values.resolve_conj().contiguous().flatten().view(torch.uint8)

    failures = first.listing.unsteady(second.listing)
    for name, values in first.computed.items():
        if name not in second.computed or not torch.equal(
            bits(values), bits(second.computed[name])
        ):
            failures[name] = f"part of it is never initialized, or {UNSTEADY}"
    return failures


def trace(
    build: Callable[[], nn.Module],
    *,
    seed: int | None = None,
    overrides: Mapping[str, Override] | None = None,
    group: Group = None,
) -> Manifest:
    """Records a model's own init code as a manifest, without giving its weights any memory.

    Args:
        build: Makes and initializes the model, such as `lambda: GPT2LMHeadModel(config)`. It may
            be called more than once.
        seed: A default seed for the manifest.
        overrides: Initializers to use instead, by name or glob: text, or a dictionary of a
            manifest's `init` or `norm`, `then`, `parts`, `zero_rows` and `normalize`.
        group: The ranks that together build a sharded Megatron model, if not all of them. Each of
            them must then call this, and gets the whole model's manifest.

    Raises:
        TraceError: For a tensor that a manifest cannot express. Tracing never guesses.
    """
    if isinstance(build, nn.Module):
        raise InputError(
            "trace takes a function that builds the model: trace(lambda: Model(config))"
        )
    run = _run(build, overrides or {}, again=False)
    listing = run.entries.listing
    has_literals = "literal(" in repr(listing.entries)
    if run.tainted or run.entries.computed or has_literals:
        second = _run(build, overrides or {}, again=True)
        listing.failures = _unsteady(run.entries, second.entries) | listing.failures
    if run.is_spread:
        listing = merged(ranks_of(group).gather_distinct(lambda: run.entries.listing))
    listing.require_complete(overrides or {})
    manifest = listing.manifest(run.title, seed)
    manifest.buffers = run.buffers | run.entries.computed
    if run.strays:
        warnings.warn(
            f"{run.strays} hold random values, but are neither parameters nor buffers, so init_ "
            "and check will not reach them; register them as buffers",
            stacklevel=2,
        )
    return manifest

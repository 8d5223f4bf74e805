"""trace: a model's own init code as a manifest."""

import contextlib
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from sameseed import _core
from sameseed._arguments import number
from sameseed._manifest import Manifest
from sameseed.errors import InputError, TraceError
from sameseed.torch._entries import DTYPES, Entries, Override, refuse
from sameseed.torch._formula import UNSET, Draw, Unknown
from sameseed.torch._guard import Guard
from sameseed.torch._interception import intercepting, known_functions
from sameseed.torch._manifest_text import manifest_text, scalar
from sameseed.torch._model import modules_of, tensors_of
from sameseed.torch._operators import tensors_in
from sameseed.torch._recorder import Recorder
from sameseed.torch._storage import Storages, is_poisoned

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
    dtype: str
    entries: Entries
    buffers: dict[str, torch.Tensor]  # Those that are not persistent.
    strays: list[str]  # Random attributes.
    tainted: bool  # Whether it used NumPy's or Python's global generator.


def _run(build: Callable[[], nn.Module], overrides: Mapping[str, Override], again: bool) -> _Run:
    functions = known_functions()
    try:
        with intercepting(functions):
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
        stored = [tensor for _, tensor in tensors_of(model)]
        floats = Counter(str(t.dtype) for t in stored if t.dtype.is_floating_point)
        dtype = DTYPES.get(floats.most_common(1)[0][0], "f32") if floats else "f32"
        entries = Entries(model, storages, overrides, dtype, tainted)
        refuse(entries.failures)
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
    title = f"# {scalar(type(model).__name__)}, as its own code initializes it."
    return _Run(title, dtype, entries, buffers, strays, tainted)


def _unsteady(first: Entries, second: Entries) -> dict[str, str]:
    """Other libraries' generators are not recorded, but show as a difference between two runs."""

    def bits(values: torch.Tensor) -> torch.Tensor:
        return values.resolve_conj().contiguous().flatten().view(torch.uint8)

    reason = "it changes from run to run, as with NumPy's or Python's random generators"
    failures = {
        name: reason for name, lines in first.lines.items() if lines != second.lines.get(name)
    }
    for name, values in first.computed.items():
        if name not in second.computed or not torch.equal(
            bits(values), bits(second.computed[name])
        ):
            failures[name] = f"part of it is never initialized, or {reason}"
    return failures


def trace(
    build: Callable[[], nn.Module],
    *,
    seed: int | None = None,
    overrides: Mapping[str, Override] | None = None,
) -> Manifest:
    """Records a model's own init code as a manifest, without giving its weights any memory.

    Args:
        build: Makes and initializes the model, such as `lambda: GPT2LMHeadModel(config)`. It may
            be called more than once.
        seed: A default seed for the manifest.
        overrides: Initializers to use instead, by name or glob: text, or a dictionary of a
            manifest's `init` or `norm`, `then`, `parts`, `zero_rows` and `normalize`.

    Raises:
        TraceError: For a tensor that a manifest cannot express. Tracing never guesses.
    """
    if isinstance(build, nn.Module):
        raise InputError(
            "trace takes a function that builds the model: trace(lambda: Model(config))"
        )
    header = [f"format: {_core.format}"] + (
        [] if seed is None else [f"seed: {number('seed', seed)}"]
    )
    run = _run(build, overrides or {}, again=False)
    lines = run.entries.lines
    has_literals = any("literal(" in line for entry in lines.values() for line in entry)
    if run.tainted or run.entries.computed or has_literals:
        refuse(_unsteady(run.entries, _run(build, overrides or {}, again=True).entries))
    manifest = Manifest(
        manifest_text([run.title, *header, f"dtype: {run.dtype}"], lines), "<trace>"
    )
    manifest.names()  # Plans every tensor, so that a bad override is refused now.
    manifest.buffers = run.buffers | run.entries.computed
    if run.strays:
        warnings.warn(
            f"{run.strays} hold random values, but are neither parameters nor buffers, so init_ "
            "and check will not reach them; register them as buffers",
            stacklevel=2,
        )
    return manifest

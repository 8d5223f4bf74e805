"""trace: a model's own init code as a manifest."""

import contextlib
import fnmatch
import random
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from sameseed import _core
from sameseed._arguments import number
from sameseed._manifest import Manifest
from sameseed._plans import LONG_NAMES
from sameseed.errors import InputError, TraceError
from sameseed.torch._describe import Description, description_of
from sameseed.torch._formula import Draw, Unknown, is_mirrored
from sameseed.torch._guard import Guard
from sameseed.torch._interception import intercepting, known_functions
from sameseed.torch._manifest_text import manifest_text, scalar
from sameseed.torch._model import place_of, tensors_of
from sameseed.torch._recorder import Recorder
from sameseed.torch._storage import Storages, is_poisoned

_DTYPES = {f"torch.{long_name}": name for name, long_name in LONG_NAMES.items()}

Override = str | Mapping[str, Any]


def _other_generators() -> object:
    _, key, *rest = np.random.get_state()
    return random.getstate(), bytes(key), rest


def _overridden(name: str, overrides: Mapping[str, Override], used: set[str]) -> Description | None:
    for glob, fields in overrides.items():
        if glob == name or fnmatch.fnmatchcase(name, glob):
            used.add(glob)
            if isinstance(fields, str):
                return Description(fields)
            if "init" not in fields or fields.keys() - {"init", "then", "zero_rows"}:
                raise InputError(f"overrides: {glob!r} takes init, and may take then and zero_rows")
            then = fields.get("then", [])
            steps = [then] if isinstance(then, str) else list(then)
            return Description(fields["init"], steps, list(fields.get("zero_rows", [])))
    return None


class _Copies:
    """Finds tensors that hold the same random values, as the layers of nn.Transformer do."""

    def __init__(self) -> None:
        self._seen: dict[int, list[tuple[str, object, Draw]]] = {}

    def source_of(self, name: str, shape: torch.Size, draws: list[Draw]) -> str | Unknown | None:
        pattern = (
            shape,
            [(draw.number, draw.span, draw.layout, is_mirrored(draw)) for draw in draws],
        )
        for draw in draws:
            for other, other_pattern, seen in self._seen.setdefault(draw.number, []):
                if other_pattern == pattern and other != name:
                    return other
                if max(draw.span[0], seen.span[0]) < min(draw.span[1], seen.span[1]):
                    return Unknown(
                        f"it repeats, negates or rearranges the random values of {other}"
                    )
            self._seen[draw.number].append((name, pattern, draw))
        return None


def _lines(tensor: torch.Tensor, description: Description, default_dtype: str) -> list[str]:
    lines = [f"shape: {list(tensor.shape)}", f"init: {scalar(description.init)}"]
    if description.then:
        lines.append(f"then: [{', '.join(map(_core.quote, description.then))}]")
    if description.zero_rows:
        lines.append(f"zero_rows: {description.zero_rows}")
    if (dtype := _DTYPES[str(tensor.dtype)]) != default_dtype or dtype.startswith("f8"):
        lines.append(f"dtype: {dtype}")
    return lines


def _entries(
    model: nn.Module,
    storages: Storages,
    overrides: Mapping[str, Override],
    dtype: str,
    tainted: bool,
) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    failures: dict[str, str] = {}
    first_names: dict[object, str] = {}
    copies = _Copies()
    used: set[str] = set()
    for name, parameter in tensors_of(model):
        tensor = parameter.detach()
        if str(tensor.dtype) not in _DTYPES or re.search(r"\{[\d. -]*\.\.[\d. -]*\}", name):
            raise TraceError(
                f"{name}: a manifest cannot hold this name, or the dtype {tensor.dtype}"
            )
        if (first := first_names.setdefault(place_of(parameter), name)) != name:
            entries[name] = [f"same_as: {scalar(first)}"]
            continue
        given = _overridden(name, overrides, used)
        description = given or description_of(tensor, storages)
        if not isinstance(description, Unknown):
            source = copies.source_of(name, tensor.shape, description.draws)
            if (
                tainted
                and not given
                and not description.draws
                and description.init not in ("zeros", "ones")
            ):
                source = Unknown("its values may come from NumPy's or Python's random generator")
            if not isinstance(source, Unknown):
                entries[name] = _lines(tensor, description, dtype)
                entries[name] += [f"stream_name: {scalar(source)}"] if source else []
                continue
            description = source
        failures[name] = description.reason
    if unused := overrides.keys() - used:
        raise InputError(
            f"overrides: no tensor matches {min(unused)!r}; a tie goes by its first name"
        )
    _refuse(failures)
    return entries


def _refuse(failures: Mapping[str, str]) -> None:
    if not failures:
        return
    shown = [f"  {name}: {reason}" for name, reason in list(failures.items())[:8]]
    shown += [f"  and {len(failures) - 8} more"] if len(failures) > 8 else []
    glob = re.sub(r"(?<=\.)\d+(?=\.)", "*", next(iter(failures)))
    raise TraceError(
        "\n".join(["these tensors cannot be expressed in a manifest:", *shown])
        + f"\nChoose their initializers, as in overrides={{{glob!r}: 'normal(std=0.02)'}}, "
        f"or --override '{glob}=normal(std=0.02)'."
    )


@dataclass
class _Run:
    """What one run of the init code gave."""

    title: str
    dtype: str
    entries: dict[str, list[str]]
    buffers: dict[str, torch.Tensor]
    tainted: bool  # Whether it used NumPy's or Python's global generator.


def _run(build: Callable[[], nn.Module], overrides: Mapping[str, Override]) -> _Run:
    functions = known_functions()
    try:
        with intercepting(functions):
            return _record(build, overrides)
    except TraceError:
        if known_functions() <= functions:
            raise
    # The init code imported more init functions on its way, too late for them to be intercepted.
    return _run(build, overrides)


def _record(build: Callable[[], nn.Module], overrides: Mapping[str, Override]) -> _Run:
    recorder = Recorder()
    storages = recorder.storages
    before = _other_generators()
    # Choosing a device slows every call to PyTorch, so it is done only if need be.
    with contextlib.nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
        with torch.random.fork_rng(devices=[]), Guard(storages), recorder:
            model = build()
        tainted = _other_generators() != before
        stored = [tensor for _, tensor in tensors_of(model)]
        floats = Counter(str(t.dtype) for t in stored if t.dtype.is_floating_point)
        dtype = _DTYPES.get(floats.most_common(1)[0][0], "f32") if floats else "f32"
        entries = _entries(model, storages, overrides, dtype, tainted)
        buffers = {
            name: buffer.detach()
            for name, buffer in tensors_of(model, persistent=False)
            if not tainted
            and not buffer.is_meta
            and storages.realize(buffer)
            and not is_poisoned(buffer)
        }
        storages.settle(unwanted=stored)
    title = f"# {scalar(type(model).__name__)}, as its own code initializes it."
    return _Run(title, dtype, entries, buffers, tainted)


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
        overrides: Initializers to use instead, by name or glob: text, or a dictionary of `init`,
            `then` and `zero_rows`.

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
    run = _run(build, overrides or {})
    if run.tainted or any("literal(" in lines[1] for lines in run.entries.values() if lines[1:]):
        # Other libraries' generators are not recorded, but show as a difference between two runs.
        again = _run(build, overrides or {}).entries
        reason = "it changes from run to run, as with NumPy's or Python's random generators"
        _refuse({name: reason for name, lines in run.entries.items() if lines != again.get(name)})
    text = manifest_text([run.title, *header, f"dtype: {run.dtype}"], run.entries)
    manifest = Manifest(text, "<trace>")
    manifest.names()  # Plans every tensor, so that a bad override is refused now.
    manifest.buffers = run.buffers
    return manifest

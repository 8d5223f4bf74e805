"""The entries of a traced model's manifest."""

import fnmatch
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch
from torch import nn

from sameseed import _core
from sameseed._plans import LONG_NAMES
from sameseed.errors import InputError, TraceError
from sameseed.torch._describe import LEFT_TO_COMPUTE, description_of
from sameseed.torch._description import Description
from sameseed.torch._formula import UNSET, Draw, Unknown
from sameseed.torch._manifest_text import check_name, scalar
from sameseed.torch._model import modules_of, place_of, tensors_of
from sameseed.torch._storage import Storages
from sameseed.torch._twins import Twins

DTYPES = {f"torch.{long_name}": name for name, long_name in LONG_NAMES.items()}

Override: TypeAlias = str | Mapping[str, Any]

_STAGES = ("init", "norm", "then", "parts", "zero_rows", "normalize")


def _overridden(name: str, overrides: Mapping[str, Override]) -> tuple[str, Description] | None:
    for glob, fields in overrides.items():
        if glob == name or fnmatch.fnmatchcase(name, glob):
            if isinstance(fields, str):
                return glob, Description.of(fields)
            if len(fields.keys() & _STAGES[:2]) != 1 or fields.keys() - _STAGES:
                raise InputError(
                    f"overrides: {glob!r} takes init or norm, and may take {', '.join(_STAGES[2:])}"
                )
            return glob, Description({key: fields[key] for key in _STAGES if key in fields})
    return None


class Entries:
    """One for each tensor of the state_dict.

    Attributes:
        lines: Of each tensor's entry, in the model's order.
        computed: The values of the buffers that those call computed.
        failures: Why each tensor that has no entry has none.
    """

    def __init__(
        self,
        model: nn.Module,
        storages: Storages,
        overrides: Mapping[str, Override],
        dtype: str,
        tainted: bool,
    ) -> None:
        self.lines: dict[str, list[str]] = {}
        self.computed: dict[str, torch.Tensor] = {}
        self.failures: dict[str, str] = {}
        self._storages, self._dtype, self._tainted = storages, dtype, tainted
        self._twins = Twins()
        self._tensors = {name: tensor.detach() for name, tensor in tensors_of(model)}
        buffers = {prefix + key for prefix, m in modules_of(model) for key in m._buffers}
        first_names: dict[object, str] = {}
        described: dict[str, Description | Unknown] = {}
        unused = set(overrides)
        self._given: set[str] = set()
        for name, tensor in tensors_of(model):
            check_name(name)
            self.lines[name] = []
            first = first_names.setdefault(place_of(tensor), name)
            if first != name and described[first] is not LEFT_TO_COMPUTE:
                self.lines[name] = [f"same_as: {scalar(first)}"]
            elif override := _overridden(name, overrides):
                unused.discard(override[0])
                self._given.add(name)
                described[name] = override[1]
            else:
                described[name] = self._describe(self._tensors[name], name in buffers)
        if unused:
            raise InputError(
                f"overrides: no tensor matches {min(unused)!r}; a tie goes by its first name"
            )
        # A norm borrows the stream of its tensor, so that one must have its turn first.
        for name in sorted(described, key=lambda n: "norm" in getattr(described[n], "fields", ())):
            if isinstance(lines := self._lines(name, described[name]), Unknown):
                self.failures[name] = lines.reason
            else:
                self.lines[name] = lines

    def _describe(self, tensor: torch.Tensor, is_buffer: bool) -> Description | Unknown:
        if str(tensor.dtype) in DTYPES:
            return description_of(tensor, self._storages, is_buffer)
        if not is_buffer or tensor.is_meta or not self._storages.is_fixed(tensor):
            return Unknown(f"only a buffer that is not random can have the dtype {tensor.dtype}")
        unset = not self._storages.is_real(tensor) and UNSET in [
            p.formula for p in self._storages.read(tensor)
        ]
        return UNSET if unset else LEFT_TO_COMPUTE

    def _lines(self, name: str, description: Description | Unknown) -> list[str] | Unknown:
        tensor = self._tensors[name]
        lines = [f"shape: {list(tensor.shape)}"]
        if isinstance(description, Unknown) and description is not LEFT_TO_COMPUTE:
            return description
        if self._tainted and name not in self._given and _may_be_random(description):
            return Unknown("its values may come from NumPy's or Python's random generator")
        if isinstance(description, Unknown):
            if not self._storages.realize(tensor):
                return Unknown("it shares its memory with random values")
            self.computed[name] = tensor
            return [*lines, f"dtype: {_core.buffer_dtype(str(tensor.dtype))}", "computed: true"]
        if (dtype := DTYPES.get(str(tensor.dtype))) is None:
            raise TraceError(f"{name}: no initializer gives the dtype {tensor.dtype}")
        stream: str | Unknown = name
        if description.draws and (owner := self._normed_tensor(tensor, description)):
            description.fields["norm"]["of"] = owner
        elif description.draws:
            shape = description.fields.get("norm", {}).get("of", {}).get("shape", tensor.shape)
            stream = self._twins.stream_of(name, shape, description.draws)
        if isinstance(stream, Unknown):
            return stream
        lines += description.lines()
        lines += [f"dtype: {dtype}"] if dtype != self._dtype or dtype.startswith("f8") else []
        return lines + ([f"stream_name: {scalar(stream)}"] if stream != name else [])

    def _normed_tensor(self, tensor: torch.Tensor, description: Description) -> str | None:
        """The name of the tensor that these are the norms of, if the model still holds that."""
        norm = self._storages.read(tensor)[0].formula if "norm" in description.fields else None
        if not isinstance(norm, Draw) or norm.groups is None:
            return None
        for name, other in self._tensors.items():
            alike = other.shape == norm.groups.shape and not self._storages.is_real(other)
            if alike and tuple(self._storages.read(other)) == norm.groups.pieces:
                return name
        return None


def _may_be_random(description: Description | Unknown) -> bool:
    """Whether it has real values that another library's generator could have given."""
    if isinstance(description, Unknown):
        return True
    if description.draws:
        return "literal(" in str(description.fields)
    return description.fields not in ({"init": "zeros"}, {"init": "ones"})


_SPECTRAL = re.compile(r"parametrizations\.\w+\.\d+\._[uv]$")


def refuse(failures: Mapping[str, str]) -> None:
    if not failures:
        return
    lines = ["these tensors cannot be expressed in a manifest:"]
    lines += [f"  {name}: {reason}" for name, reason in list(failures.items())[:8]]
    lines += [f"  and {len(failures) - 8} more"] if len(failures) > 8 else []
    if any(map(_SPECTRAL.search, failures)):
        lines.append(
            "Spectral norm's _u and _v are 15 power iterations on the weight. Start them where "
            "PyTorch does, with overrides={'*._[uv]': {'init': 'normal', 'normalize': [0]}}, and "
            "after init_ and check, read each module's .weight 15 times in training mode. Without "
            "that, its norm is far from 1."
        )
    if others := [name for name in failures if not _SPECTRAL.search(name)]:
        glob = re.sub(r"(?<=\.)\d+(?=\.)", "*", others[0])
        lines.append(
            f"You can give them initializers, with overrides={{{glob!r}: INIT}} or --override "
            f"'{glob}=INIT'. That replaces what the model's code does, so take INIT from there: "
            "any other gives another model."
        )
    raise TraceError("\n".join(lines))

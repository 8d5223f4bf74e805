"""What a trace found out about each tensor, and the manifest that says so."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from sameseed import _core
from sameseed._arguments import number, text
from sameseed._manifest import Manifest
from sameseed._tracing.description import Description
from sameseed._tracing.manifest_text import Entry, check_name, manifest_text, scalar
from sameseed.errors import InputError, TraceError

Override: TypeAlias = str | Mapping[str, Any]

UNSTEADY = "it changes from run to run, as with NumPy's or Python's random generators"
_STAGES = ("init", "norm", "then", "parts", "zero_rows", "normalize")


def check_scope(scope: object) -> None:
    if scope is not None:
        if not text("scope", scope):
            raise InputError("scope: is empty; use None for no scope")
        check_name(str(scope))


def normed_tensor(fields: Entry) -> str | None:
    """The name of the tensor whose norms these fields describe, if they name one."""
    owner = fields["norm"].get("of") if isinstance(fields.get("norm"), Mapping) else None
    return owner if isinstance(owner, str) else None


@dataclass
class Listing:
    """One entry for each tensor, in the model's order.

    Attributes:
        entries: Every one that is not a tie states its dtype, and every random one its stream.
        dtypes: As a manifest names them, or empty for one that it has no name for.
        failures: Why each tensor that has an empty entry could not be described.
        overrides: The globs that have matched a tensor.
    """

    entries: dict[str, Entry] = field(default_factory=dict)
    dtypes: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    overrides: set[str] = field(default_factory=set)

    def overridden(self, name: str, overrides: Mapping[str, Override]) -> Description | None:
        for glob, fields in overrides.items():
            if glob == name or fnmatchcase(name, glob):
                self.overrides.add(glob)
                if isinstance(fields, str):
                    return Description.of(fields)
                if len(fields.keys() & _STAGES[:2]) != 1 or fields.keys() - _STAGES:
                    others = ", ".join(_STAGES[2:])
                    raise InputError(
                        f"overrides: {glob!r} takes init or norm, and may take {others}"
                    )
                return Description({key: fields[key] for key in _STAGES if key in fields})
        return None

    def unsteady(self, again: "Listing") -> dict[str, str]:
        """The failures that a second run of the same init code shows."""
        return {
            n: UNSTEADY for n, e in self.entries.items() if repr(e) != repr(again.entries.get(n))
        }

    def require_complete(self, overrides: Mapping[str, Override]) -> None:
        if unused := overrides.keys() - self.overrides:
            raise InputError(
                f"overrides: no tensor matches {min(unused)!r}; a tie goes by its first name"
            )
        refuse(self.failures)

    def renamed(self, prefix: str) -> "Listing":
        """The same tensors with the same values, under longer names."""
        entries = {prefix + name: dict(entry) for name, entry in self.entries.items()}
        for entry in entries.values():
            if "same_as" in entry:
                entry["same_as"] = prefix + entry["same_as"]
            if owner := normed_tensor(entry):
                entry["norm"] = {**entry["norm"], "of": prefix + owner}
        return Listing(entries, {prefix + name: dtype for name, dtype in self.dtypes.items()})

    def scoped(self, scope: str | None) -> "Listing":
        """The same tensors under the same names, with random values of their own."""
        entries = {name: dict(entry) for name, entry in self.entries.items()}
        for entry in entries.values():
            if scope is not None and "stream_name" in entry:
                entry["stream_name"] = f"{scope}.{entry['stream_name']}"
        return replace(self, entries=entries)

    def manifest(self, title: str, seed: int | None) -> Manifest:
        """The commonest float dtype is its default."""
        floats = Counter(dtype for dtype in self.dtypes.values() if dtype.startswith(("f", "bf")))
        dtype = floats.most_common(1)[0][0] if floats else "f32"
        header = [f"# {scalar(title)}, as its own code initializes it.", f"format: {_core.format}"]
        header += [] if seed is None else [f"seed: {number('seed', seed)}"]
        entries = {name: dict(entry) for name, entry in self.entries.items()}
        for entry in () if dtype.startswith("f8") else entries.values():
            if entry.get("dtype") == dtype and "computed" not in entry:
                del entry["dtype"]
        manifest = Manifest(manifest_text([*header, f"dtype: {dtype}"], entries), "<trace>")
        manifest.names()  # Plans every tensor, so that a bad override is refused now.
        return manifest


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

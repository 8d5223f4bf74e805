"""Manifests and locks. The C++ parser reads them, so Python and the CLI never disagree."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from sameseed import _core
from sameseed._arrays import make_arrays
from sameseed._plans import dtype_name, number
from sameseed._server import ServerLike, source_for
from sameseed.errors import InputError, MismatchError

_MOST_BYTES = 512 << 20


@dataclass(frozen=True)
class Entry:
    """One name of a model. For a tie, the plan is the target's and bears the target's name."""

    plan: _core.Plan
    locked: int | None  # The CRCs that a lock recorded.
    locked_scales: int | None


class Manifest:
    """A model's tensors, as YAML or JSON text. A lock can stand wherever a manifest can.

    Attributes:
        text: The manifest itself.
        buffers: Non-persistent buffers that tracing worked out, by name. They are not saved.
    """

    def __init__(self, text: str | bytes, source: str = "<manifest>") -> None:
        if not isinstance(text, str | bytes):
            raise InputError(f"a manifest is text, not {text!r}; Manifest.load reads a file")
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        self._source = source.encode(errors="replace").decode()
        self._parsed, self.text = _core.Manifest.parse(data, self._source)
        self.buffers: Mapping[str, Any] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Manifest":
        with open(path, "rb") as file:
            chunks = [file.read(1 << 20) for _ in range(1 + (_MOST_BYTES >> 20))]
        return cls(b"".join(chunks), os.fspath(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the text. The file appears, or is replaced, only once it is complete."""
        _core.write_file(os.fspath(path), self.text)

    @property
    def is_lock(self) -> bool:
        return self._parsed.is_lock

    def names(self) -> list[str]:
        """Every name, ties included, with ranges expanded."""
        return list(entries_of(self, seed=0))

    def digest(
        self, *, seed: int | None = None, dtype: Any = None, server: ServerLike | None = None
    ) -> str:
        """The digest that `sameseed hash` prints."""
        tasks = self._stored_tasks(seed, dtype)
        with source_for(server) as source:
            checksums = source.checksums(tasks)
        return _core.digest(
            [
                (task.name, task.dtype, [end for _, end in task.box], crc64)
                for task, (crc64, _) in zip(tasks, checksums, strict=True)
            ]
        )

    def arrays(
        self, *, seed: int | None = None, dtype: Any = None, server: ServerLike | None = None
    ) -> dict[str, NDArray[Any]]:
        """What `sameseed gen` would store, as NumPy arrays: scales yes, ties no."""
        tasks = self._stored_tasks(seed, dtype)
        with source_for(server) as source:
            arrays = make_arrays(tasks, source)
        return {task.name: array for task, array in zip(tasks, arrays, strict=True)}

    def _stored_tasks(self, seed: int | None, dtype: Any) -> list[_core.Task]:
        plans = [e.plan for name, e in entries_of(self, seed, dtype).items() if e.plan.name == name]
        return [task for plan in plans for task in plan.tasks(plan.box(""))]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<sameseed.Manifest from {self._source!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Manifest) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Manifest, (self.text, self._source), {"buffers": self.buffers}


ManifestLike: TypeAlias = Manifest | str | os.PathLike[str]


def as_manifest(manifest: ManifestLike) -> Manifest:
    if isinstance(manifest, Manifest):
        return manifest
    if not isinstance(manifest, str | os.PathLike):
        raise InputError(f"manifest: must be a Manifest or a path, not {type(manifest).__name__}")
    return Manifest.load(manifest)


def entries_of(manifest: Manifest, seed: int | None, dtype: Any = None) -> dict[str, Entry]:
    """The model that a manifest describes, with `seed` and `dtype` in place of its defaults."""
    parsed = manifest._parsed
    tensors = parsed.resolve(
        None if seed is None else number("seed", seed), dtype_name(dtype), None
    )
    if problem := parsed.lock_problem():
        raise MismatchError(problem)
    return {name: Entry(plan, values, scales) for name, plan, values, scales in tensors}

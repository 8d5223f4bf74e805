"""Manifests and locks. The C++ parser reads them, so Python and the CLI never disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, Unpack

from numpy.typing import NDArray

from sameseed import _core
from sameseed._arguments import PathLike
from sameseed._arrays import empty_array
from sameseed._choice import Choice, SlicedChoice, options_of
from sameseed._generators import place_for
from sameseed._server import ServerLike
from sameseed._text_file import TextFile


@dataclass(frozen=True)
class Unsaved:
    """What a trace knows that a manifest's text has no place for.

    Attributes:
        drawn: The random tensors that are in no state dict, such as non-persistent buffers.
        source: The manifest with those tensors added, if there are any.
        unknown: Why each random non-persistent buffer that is not drawn cannot be.
        origins: For each random tensor, a hash of where the framework would take its values from.
        only: The globs that the trace was limited to.
        derived: The names that match those globs, but belong to the other tensors.
    """

    drawn: Sequence[str] = ()
    source: "Manifest | None" = None
    unknown: Mapping[str, str] = field(default_factory=dict)
    origins: Mapping[str, int] = field(default_factory=dict)
    only: Sequence[str] | None = None
    derived: Sequence[str] = ()


class Manifest(TextFile):
    """A model's tensors, as YAML or JSON text. A lock can stand wherever a manifest can.

    Attributes:
        text: The manifest itself.
        buffers: Non-persistent and computed buffers that tracing worked out. They are not saved.
    """

    _kind = _core.Manifest

    def __init__(self, text: str | bytes, source: str = "<manifest>") -> None:
        super().__init__(text, source)
        self.buffers: Mapping[str, Any] = {}
        self._unsaved: Unsaved | None = None  # Only a trace's own result has this.

    @property
    def is_lock(self) -> bool:
        """Whether it records checksums and a digest."""
        return self._parsed.is_lock

    def _kind_of_file(self) -> str:
        return "lock" if self.is_lock else "manifest"

    def names(self) -> list[str]:
        """Every name, with ranges expanded: ties too, and computed buffers last."""
        weights = open_weights(self, {"seed": 0})
        return [*weights.targets(), *weights.computed()]

    def digest(self, *, server: ServerLike | None = None, **choice: Unpack[Choice]) -> str:
        """Generates the weights without keeping them, and returns what `sameseed hash` prints."""
        weights = open_weights(self, choice)
        with place_for(server) as place:
            return weights.hash(place)[1] or ""

    def arrays(
        self, *, server: ServerLike | None = None, **choice: Unpack[SlicedChoice]
    ) -> dict[str, NDArray[Any]]:
        """What `sameseed gen` would store, as NumPy arrays: scales yes, ties no."""
        weights = open_weights(self, choice, SlicedChoice)
        arrays = {task.name: empty_array(task) for task in weights.tasks()}
        with place_for(server) as place:
            weights.fill(place, [array.ctypes.data for array in arrays.values()])
        return arrays


ManifestLike: TypeAlias = Manifest | PathLike


def open_weights(
    manifest: ManifestLike, choice: Choice, kind: type = Choice, write_ties: bool = False
) -> _core.Weights:
    return Manifest._given(manifest)._parsed.open(options_of(choice, kind), write_ties)


def check_made(
    weights: _core.Weights,
    tasks: Sequence[_core.Task],
    crcs: Sequence[int | None] | None = None,
    server: ServerLike | None = None,
) -> None:
    """Holds what was made from a lock to that lock, and proves one that has no seal.

    Give the crc64 of each task for which `weights.is_recorded`, or it may go unchecked.
    """
    if weights.from_lock:
        with place_for(server if weights.needs_proof else None) as place:
            weights.check_made(place, tasks, crcs or [None] * len(tasks))

"""What the CLI's commands do, over the same library. Keywords are as its flags."""

import os
from collections.abc import Iterable, Sequence
from typing import Unpack, cast

from sameseed import _core
from sameseed._arguments import PathLike, number, path_bytes
from sameseed._choice import Choice, SlicedChoice, options_of
from sameseed._generators import place_for
from sameseed._layout import LayoutLike
from sameseed._manifest import Manifest, ManifestLike, open_weights
from sameseed._server import ServerLike
from sameseed.errors import InputError
from sameseed.results import Checksum, Statistics, Verdict, Written


def _paths(files: PathLike | Iterable[PathLike]) -> list[bytes]:
    if hasattr(files, "state_dict"):
        raise InputError("files: must be paths; for a model, call sameseed.torch.check or audit")
    each = files if isinstance(files, Iterable) and not isinstance(files, str) else [files]
    return [path_bytes("files", file) for file in each]


def write(  # type: ignore[misc]  # trust_lock is named here, as it was when released.
    manifest: ManifestLike,
    path: PathLike,
    *,
    max_file_size: int | str | None = None,
    write_ties: bool = False,
    trust_lock: bool = False,
    force: bool = False,
    server: ServerLike | None = None,
    **choice: Unpack[SlicedChoice],
) -> Written:
    """Writes the file that `sameseed gen` would. It appears only once it is complete and checked.

    Args:
        manifest: A Manifest, or the path of a manifest or a lock.
        path: Ends in .safetensors or .npy, or else gets raw bytes.
        max_file_size: Such as "5GB". The path is then a folder, in Hugging Face's layout.
        write_ties: Store tied tensors under every name.
        trust_lock: For a slice or a shard of a lock that has no seal, do not hash whole tensors.
        force: In a folder, replace even files that sameseed did not write, or that have changed.
        server: Where to generate, if not in this process.
        choice: seed, dtype, scaling, only, layout, and slice or shard.

    Raises:
        MismatchError: If what a lock makes is not what it records.
    """
    options = cast(SlicedChoice, {**choice, "trust_lock": trust_lock})
    weights = open_weights(manifest, options, SlicedChoice, write_ties)
    most = None if max_file_size is None else number("max_file_size", max_file_size)
    with place_for(server) as place:
        made, size, left_out = weights.write(place, path_bytes("path", path), most, force)
    names = (task.name for task in weights.tasks())
    checksums = {name: Checksum(*pair) for name, pair in zip(names, made[0], strict=True)}
    return Written(made[1], size, checksums, tuple(left_out))


def lock(
    manifest: ManifestLike,
    path: PathLike | None = None,
    *,
    server: ServerLike | None = None,
    **choice: Unpack[Choice],
) -> Manifest:
    """Returns a model's lock, and writes it to `path`, where it replaces nothing but a lock."""
    weights = open_weights(manifest, choice)
    with place_for(server) as place:
        text = weights.lock(place, None if path is None else path_bytes("path", path))
    return Manifest(text, "<lock>" if path is None else os.fspath(path))


def check_lock(
    manifest: ManifestLike,
    path: PathLike | None = None,
    *,
    server: ServerLike | None = None,
    **choice: Unpack[Choice],
) -> Verdict:
    """Whether a lock is up to date, as `sameseed lock --check` says.

    Without `path`, it checks the .lock beside the manifest's file, or a lock against its own specs.
    """
    weights = open_weights(manifest, choice)
    with place_for(server) as place:
        return weights.check_lock(place, None if path is None else path_bytes("path", path))


def verify(
    files: PathLike | Iterable[PathLike],
    manifest: ManifestLike,
    *,
    server: ServerLike | None = None,
    **choice: Unpack[SlicedChoice],
) -> Verdict:
    """Whether safetensors or npy files, or folders of them, hold a model's weights, or a shard."""
    paths = _paths(files)
    weights = open_weights(manifest, choice, SlicedChoice)
    with place_for(server) as place:
        return weights.verify(place, paths)


def audit(
    files: PathLike | Iterable[PathLike],
    manifest: ManifestLike,
    *,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
) -> Verdict:
    """Whether the weights in files, drawn by any generator, could have come from a manifest."""
    paths, weights = (
        _paths(files),
        open_weights(manifest, {"seed": 0, "layout": layout, "only": only}),
    )
    with place_for(None) as place:
        return _core.audit_files(weights, place, paths)


def diff(
    expected: ManifestLike,
    actual: ManifestLike,
    *,
    server: ServerLike | None = None,
    **choice: Unpack[Choice],
) -> Verdict:
    """Compares two models, each a manifest, a lock, a weight file or a folder of them.

    `seed`, `dtype` and `scaling` apply to manifests alone, since the others have their own.
    """
    first, second = (
        side._parsed if isinstance(side, Manifest) else path_bytes(name, side)
        for name, side in (("expected", expected), ("actual", actual))
    )
    with place_for(server) as place:
        return _core.diff(place, first, second, options_of(choice))


def stats(
    manifest: ManifestLike,
    *,
    bins: int = 32,
    server: ServerLike | None = None,
    **choice: Unpack[SlicedChoice],
) -> dict[str, Statistics]:
    """The statistics of each stored tensor, without holding any in memory."""
    weights = open_weights(manifest, choice, SlicedChoice)
    with place_for(server) as place:
        results = weights.stats(place, number("bins", bins))
    return {
        task.name: Statistics(*s[:6], tuple(s[6]), expected_std)
        for task, (s, expected_std) in zip(weights.tasks(), results, strict=True)
    }

"""Putting a finished checkpoint in its place."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sameseed._commands import verify
from sameseed.errors import InputError

LOCK, LAYOUT = "sameseed.lock", "sameseed.layout"
INDEX = "model.safetensors.index.json"

# The files that from_pretrained may take a model's weights from.
_WEIGHTS = r"(pytorch_)?model(-\d+-of-\d+|-buffers)?\.(safetensors|bin)(\.index\.json)?"


def _weights_in(folder: Path) -> list[Path]:
    """Those that a loader would look for first come first."""
    found = [path for path in folder.glob("*") if re.fullmatch(_WEIGHTS, path.name)]
    return sorted(found, key=lambda path: path.name not in ("model.safetensors", INDEX))


def _require_ours(folder: Path) -> None:
    """Weights that still match their lock can be made again, so replacing them loses nothing."""
    files = [path for path in _weights_in(folder) if path.name != INDEX]
    with contextlib.suppress(InputError, FileNotFoundError):
        if not files or verify(files, folder / LOCK, layout=folder / LAYOUT):
            return
    raise InputError(
        f"{folder}: sameseed did not write the weights that are there, or they have changed "
        "since; choose another folder"
    )


@contextlib.contextmanager
def staging_for(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files go to `folder` if all is well.

    A new folder appears whole. An earlier checkpoint of ours stops loading before any of its files
    is replaced, so that the two are never mixed.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    _require_ours(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    outer = tempfile.mkdtemp(prefix=".sameseed-", dir=folder if folder.exists() else folder.parent)
    try:
        staging = Path(outer, "new")  # With the usual permissions, which a temporary folder lacks.
        staging.mkdir()
        yield staging
        if not folder.exists():
            staging.rename(folder)
            return
        _require_ours(folder)  # Again, since writing may have taken minutes.
        if earlier := _weights_in(folder):
            for old in (*earlier, folder / "generation_config.json"):
                old.unlink(missing_ok=True)
        weights = _weights_in(staging)
        for new in [*(path for path in staging.iterdir() if path not in weights), *weights[::-1]]:
            if new.is_dir():
                shutil.copytree(new, folder / new.name, dirs_exist_ok=True)
            else:
                os.replace(new, folder / new.name)
    finally:
        shutil.rmtree(outer)

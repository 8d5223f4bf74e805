"""Putting a finished checkpoint in its place."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sameseed.errors import InputError

LOCK, LAYOUT = "sameseed.lock", "sameseed.layout"
INDEX = "model.safetensors.index.json"


def _weights_in(folder: Path) -> list[Path]:
    """Those that a loader would look for first come first."""
    found = [*folder.glob("model*.safetensors*"), *folder.glob("pytorch_model*.bin*")]
    return sorted(found, key=lambda path: path.name not in ("model.safetensors", INDEX))


@contextlib.contextmanager
def staging_for(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files go to `folder` if all is well.

    A new folder appears whole. An earlier checkpoint of ours stops loading before any of its files
    is replaced, so that the two are never mixed.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    if (theirs := _weights_in(folder)) and not (folder / LOCK).exists():
        raise InputError(
            f"{theirs[0]}: sameseed did not write these weights; choose another folder"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    outer = tempfile.mkdtemp(prefix=".sameseed-", dir=folder if folder.exists() else folder.parent)
    try:
        staging = Path(outer, "new")  # With the usual permissions, which a temporary folder lacks.
        staging.mkdir()
        yield staging
        if not folder.exists():
            staging.rename(folder)
            return
        for old in _weights_in(folder):
            old.unlink()
        weights = _weights_in(staging)
        for new in [*(path for path in staging.iterdir() if path not in weights), *weights[::-1]]:
            if new.is_dir():
                shutil.copytree(new, folder / new.name, dirs_exist_ok=True)
            else:
                os.replace(new, folder / new.name)
    finally:
        shutil.rmtree(outer)

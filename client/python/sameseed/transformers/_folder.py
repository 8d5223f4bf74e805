"""Putting a finished checkpoint in its place."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from sameseed import _core
from sameseed._arguments import PathLike, path_bytes
from sameseed._generators import place_for


@contextlib.contextmanager
def staging_for(folder: PathLike, force: bool) -> Iterator[Path]:
    """An empty folder, whose files go to `folder` if all is well and nothing would be lost."""
    with place_for(None) as place:
        staged = _core.StagedFolder.open(place, path_bytes("folder", folder), force)
        with contextlib.closing(staged):
            yield Path(os.fsdecode(staged.path))
            staged.commit(place)

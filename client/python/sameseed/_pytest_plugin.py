"""The sameseed_checkpoint fixture. pytest loads this in every run, so it must stay light."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import pytest

import sameseed


def _key(config: Any, options: dict[str, Any]) -> str:
    """Of all that a folder's contents depend on."""
    from sameseed.transformers._config import fields_of

    source = options.get("tokenizer")
    files = sorted(Path(source).glob("*")) if isinstance(source, str | os.PathLike) else []
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    versions = [sameseed.__version__, *map(metadata.version, ("transformers", "torch"))]
    text = json.dumps([fields_of(config)[1], options, stamps, versions], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@pytest.fixture(scope="session")
def sameseed_checkpoint(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Callable[..., Path]:
    """A function from a Transformers config to a checkpoint folder, which must not be changed.

    It takes the keywords of sameseed.transformers.checkpoint, and the seed is 42 by default. Each
    folder is made once, and kept in pytest's cache.
    """
    if (cache := getattr(pytestconfig, "cache", None)) is not None:
        root = cache.mkdir("sameseed")
    else:
        own = tmp_path_factory.getbasetemp()
        root = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def make(config: Any, seed: int = 42, **options: Any) -> Path:
        folder = root / _key(config, {"seed": seed, **dict(sorted(options.items()))})
        with folder.with_suffix(".turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # Other workers wait here for the first.
            if not folder.exists():
                sameseed.transformers.checkpoint(config, folder, seed, **options)
        return folder

    return make

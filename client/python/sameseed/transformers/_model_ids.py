"""A Hugging Face cache in which a test suite's model ids are sameseed's checkpoints."""

import inspect
import os
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

from sameseed.errors import InputError, SameseedError
from sameseed.transformers._checkpoint import checkpoint
from sameseed.transformers._fields import sections

_MADE_FROM = "SAMESEED_MODELS"  # Tells a worker or a child process that it has the cache already.
_REVISION = "0" * 40
_ID = re.compile(r"(?!.*(--|\.\.))(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


def inherited_cache(file: Path) -> str | None:
    return os.environ.get("HF_HUB_CACHE") if os.environ.get(_MADE_FROM) == str(file) else None


def point_at(cache: Path, file: Path, patch: Any) -> None:
    """`patch` is pytest's MonkeyPatch."""
    patch.setenv(_MADE_FROM, str(file))
    patch.setenv("HF_HUB_CACHE", str(cache))
    patch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("TRANSFORMERS_CACHE", "PYTORCH_TRANSFORMERS_CACHE", "HUGGINGFACE_HUB_CACHE"):
        patch.delenv(name, raising=False)
    if constants := sys.modules.get("huggingface_hub.constants"):  # Another plugin imported it.
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        patch.setattr(constants, "HF_HUB_OFFLINE", True)


def _options(file: Path, entry: Any) -> dict[str, Any]:
    """The keywords of `checkpoint`. Paths are from the file's folder."""
    options = dict(entry) if isinstance(entry, dict) else {"config": entry}
    known = inspect.signature(checkpoint).parameters.keys() - {"folder", "force"} | {"revision"}
    if unknown := options.keys() - known:
        # TOML reads an id that has a dot, and no quotes, as a table.
        advice = "" if "config" in options else ", and an id needs quotes round it"
        raise InputError(
            f"has no option {min(unknown)!r}; the options are {', '.join(sorted(known))}{advice}"
        )
    if "config" not in options:
        raise InputError("needs a config: a model type, a path or a table of fields")
    config = options["config"]
    places = (file.parent / str(config), file.parent / str(config) / "config.json")
    is_type = isinstance(config, str) and not any(map(Path.is_file, places))
    if isinstance(options.get("set"), dict):  # TOML reads a dotted key as a table in a table.
        options["set"] = {
            ".".join((*place, key)): value
            for place, section in sections(options["set"])
            for key, value in section.items()
            if all(value is not inner for _, inner in sections(section))
        }
    for key in ("config",) * (not is_type) + ("tokenizer",):
        if isinstance(options.get(key), str):
            options[key] = file.parent / options[key]
    return {"seed": 42, "tiny": is_type} | options


def _name_snapshot(home: Path, revisions: Any) -> None:
    """The hub's library looks a whole commit hash up under snapshots, and any other under refs."""
    for revision in {"main", *map(str, revisions if isinstance(revisions, list) else [revisions])}:
        if not all(map(_ID.fullmatch, revision.split("/"))):
            raise InputError(f"revision: {revision!r} is not a commit, a branch or a tag")
        if not re.fullmatch("[0-9a-f]{40}", revision):
            (home / "refs" / revision).parent.mkdir(parents=True, exist_ok=True)
            (home / "refs" / revision).write_text(_REVISION)
        elif revision != _REVISION:
            (home / "snapshots" / revision).symlink_to(_REVISION)


def fill(cache: Path, file: Path) -> None:
    try:
        entries = tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file}: is not TOML in UTF-8, with ids in quotes: {error}") from None
    for name, entry in entries.items():
        try:
            if not _ID.fullmatch(name):
                raise InputError("is not a model id, such as org/tiny-llama")
            home = cache / f"models--{name.replace('/', '--')}"
            options = _options(file, entry)
            revisions = options.pop("revision", [])
            checkpoint(folder=home / "snapshots" / _REVISION, **options)
            _name_snapshot(home, revisions)
        except (SameseedError, OSError) as error:
            raise InputError(f"{file}: {name!r}: {error}") from None

"""Neural-network initial weights with the same bits on every device, mesh and release.

>>> sameseed.tensor("normal(std=0.02)", (4096, 4096), seed=42, name="w", dtype="bf16")

A manifest may be given as a `Manifest` or as a path, and a lock can stand for one. Functions that
take `**choice` take the command line's flags as keywords: `seed`, `dtype`, `scaling`, `only` and
`layout`, and for a `SlicedChoice` also `slice` or `shard`. `server` is an address, several, or a
`Server`; without it the work is done in this process.

`sameseed.torch`, `sameseed.jax` and `sameseed.transformers` are imported when first used.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from sameseed import _core
from sameseed._arrays import tensor
from sameseed._commands import audit, check_lock, diff, lock, stats, verify, write
from sameseed._engine import set_threads
from sameseed._layout import Layout
from sameseed._manifest import Manifest
from sameseed._safe_open import safe_open
from sameseed._server import Server
from sameseed.errors import (
    DataLossError,
    DeviceError,
    InputError,
    MismatchError,
    SameseedError,
    ServerError,
    TraceError,
)
from sameseed.results import Checksum, Difference, ElementChanges, Statistics, Verdict, Written

if TYPE_CHECKING:
    from sameseed import jax as jax
    from sameseed import torch as torch
    from sameseed import transformers as transformers

__version__ = _core.version

__all__ = [
    "Checksum",
    "DataLossError",
    "DeviceError",
    "Difference",
    "ElementChanges",
    "InputError",
    "Layout",
    "Manifest",
    "MismatchError",
    "SameseedError",
    "Server",
    "ServerError",
    "Statistics",
    "TraceError",
    "Verdict",
    "Written",
    "audit",
    "check_lock",
    "diff",
    "lock",
    "safe_open",
    "set_threads",
    "stats",
    "tensor",
    "verify",
    "write",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("torch", "jax", "transformers"):
        return importlib.import_module(f"sameseed.{name}")
    raise AttributeError(f"module 'sameseed' has no attribute {name!r}")

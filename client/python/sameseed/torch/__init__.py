"""The same PyTorch model on any mesh.

>>> model = sameseed.torch.defer(lambda: GPT2LMHeadModel(config))
>>> sameseed.torch.init_(fully_shard(model), seed=42)
>>> digest = sameseed.torch.check(model, seed=42)

Nothing here touches PyTorch's global random generator.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sameseed.torch._audit import audit
from sameseed.torch._check import check
from sameseed.torch._convert.trace_layout import trace_layout
from sameseed.torch._defer import defer
from sameseed.torch._deferred import manifest_of
from sameseed.torch._digest import digest
from sameseed.torch._init import fill_, init_
from sameseed.torch._trace.trace import trace

if TYPE_CHECKING:
    from sameseed.torch._reader import ManifestReader

__all__ = [
    "ManifestReader",
    "audit",
    "check",
    "defer",
    "digest",
    "fill_",
    "init_",
    "manifest_of",
    "trace",
    "trace_layout",
]


def __getattr__(name: str) -> Any:
    if name == "ManifestReader":  # torch.distributed.checkpoint is slow to import.
        return importlib.import_module("sameseed.torch._reader").ManifestReader
    raise AttributeError(f"module 'sameseed.torch' has no attribute {name!r}")

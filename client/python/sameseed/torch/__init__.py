"""The same PyTorch model on any mesh.

>>> manifest = sameseed.torch.trace(lambda: GPT2LMHeadModel(config))
>>> sameseed.torch.init_(model, manifest, seed=42)
>>> digest = sameseed.torch.check(model, manifest, seed=42)

Nothing here touches PyTorch's global random generator.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sameseed.torch._check import check
from sameseed.torch._convert.trace_layout import trace_layout
from sameseed.torch._digest import digest
from sameseed.torch._init import fill_, init_
from sameseed.torch._trace.trace import trace

if TYPE_CHECKING:
    from sameseed.torch._reader import ManifestReader

__all__ = ["ManifestReader", "check", "digest", "fill_", "init_", "trace", "trace_layout"]


def __getattr__(name: str) -> Any:
    if name == "ManifestReader":  # torch.distributed.checkpoint is slow to import.
        return importlib.import_module("sameseed.torch._reader").ManifestReader
    raise AttributeError(f"module 'sameseed.torch' has no attribute {name!r}")

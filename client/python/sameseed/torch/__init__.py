"""The same PyTorch model on any mesh.

>>> manifest = sameseed.torch.trace(lambda: GPT2LMHeadModel(config))
>>> sameseed.torch.init_(model, manifest, seed=42)
>>> digest = sameseed.torch.check(model, manifest, seed=42)

Nothing here touches PyTorch's global random generator.
"""

from sameseed.torch._check import check
from sameseed.torch._init import fill_, init_
from sameseed.torch._trace import trace
from sameseed.torch._trace_layout import trace_layout

__all__ = ["check", "fill_", "init_", "trace", "trace_layout"]

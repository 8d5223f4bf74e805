"""The same JAX model on any mesh, and the same as its PyTorch twin.

>>> manifest = sameseed.jax.trace(lambda key: model.init(key, inputs))
>>> params = sameseed.jax.load(manifest, like, seed=42)
>>> digest = sameseed.jax.check(params, manifest, seed=42)
"""

from sameseed.jax._check import check
from sameseed.jax._load import load, tensor
from sameseed.jax._names import Names
from sameseed.jax._trace import trace

__all__ = ["Names", "check", "load", "tensor", "trace"]

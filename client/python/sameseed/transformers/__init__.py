"""From a Transformers config to a checkpoint folder, offline.

>>> sameseed.transformers.checkpoint("config.json", "tiny-llama", seed=42)
"""

from sameseed.transformers._checkpoint import checkpoint

__all__ = ["checkpoint"]

"""The model that every framework here builds, and how each reports on it."""

import os
from typing import Any

import numpy as np

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, GROUPS = 252, 64, 96, 2, 4, 2
HEAD = WIDTH // HEADS
EPSILON, THETA = 1e-5, 10000

CONFIG = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": GROUPS,
    "rms_norm_eps": EPSILON,
    "tie_word_embeddings": True,
    "initializer_range": 0.2,  # Wide enough for attention to depend on q and k.
}
LOCK, LOGITS = "llama.lock", "logits.npy"
TOKENS = list(range(3, VOCABULARY, 16))


def report(where: str, digest: str, logits: Any, rank: int = 0) -> None:
    """The digest shows that the weights follow the layout. The logits show that that is right."""
    if int(os.environ.get("RANK", "0")) == rank:
        error = np.abs(np.asarray(logits)[:, :VOCABULARY] - np.load(LOGITS)).max()
        print(f"{where:<42} {digest} logits within {error:.0e}", flush=True)
        if not error < 1e-4:
            raise SystemExit(f"{where}: this is another model")

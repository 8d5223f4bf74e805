"""The digests that tracing must keep. Run, it prints those of the installed stack as JSON.

tests/compatibility/traced.json holds what release 1.0 gave under PyTorch 2.10.
"""

import json

import pytest
import torch
import transformers
from architectures import ARCHITECTURES, TRANSFORMERS
from init_calls import CALLS, calling

import sameseed

BUILDERS = {
    **ARCHITECTURES,
    **{name: calling(name) for name in CALLS},
    **{f"{name}, bf16": calling(name, torch.bfloat16) for name in CALLS if "normal" in name},
}


def key_of(name):
    """Transformers' releases differ in their models' code, and so rightly in their digests."""
    return f"{name} of Transformers {transformers.__version__}" if name in TRANSFORMERS else name


def digest_of(name):
    return sameseed.torch.trace(BUILDERS[name]).digest(seed=42)


if __name__ == "__main__":
    digests = {}
    for name in BUILDERS:
        try:
            digests[key_of(name)] = digest_of(name)
        except pytest.skip.Exception:
            continue
    print(json.dumps(digests, indent=1))

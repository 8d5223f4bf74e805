"""The Llama of fsdp_llama.py as sharded JAX arrays, with the same digest on any number of devices:

XLA_FLAGS=--xla_force_host_platform_device_count=8 python examples/jax_llama.py llama.safetensors
sameseed verify llama.safetensors --manifest examples/tiny-llama.yaml --seed 42
"""

import sys
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from safetensors.numpy import save_file

import sameseed


def main() -> None:
    manifest = sameseed.Manifest.load(Path(__file__).with_name("tiny-llama.yaml"))
    mesh = Mesh(np.array(jax.devices()), ["model"])
    last_axis = {
        name: NamedSharding(
            mesh, PartitionSpec("model") if "norm" in name else PartitionSpec(None, "model")
        )
        for name in manifest.names()
    }
    weights = sameseed.jax.load(manifest, seed=42, sharding=last_axis)
    print(f"{len(weights)} arrays on {jax.device_count()} devices")
    save_file({name: np.asarray(array) for name, array in weights.items()}, sys.argv[1])


if __name__ == "__main__":
    main()

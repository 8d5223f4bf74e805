"""One lock for a small Llama, loaded by five frameworks on CPU ranks:

    python examples/one_lock/run.py [transformers] [megatron] [deepspeed] [torchtitan] [flax]

Each prints the lock's digest, and how far its logits are from those of plain Transformers. This
writes llama.lock and logits.npy in the current folder. scripts/requirements/trainers.txt has the
packages.
"""

import os
import subprocess
import sys
from pathlib import Path

import llama
import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

import sameseed

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
LAUNCHES = {
    "transformers": [*TORCHRUN, "--nproc-per-node=3"],
    "megatron": [*TORCHRUN, "--nproc-per-node=4"],
    "deepspeed": [*TORCHRUN, "--nproc-per-node=3"],
    "torchtitan": [*TORCHRUN, "--nproc-per-node=4"],
    "flax": [],
}
ON_CPUS = {
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    "GLOO_SOCKET_IFNAME": "lo",
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - LAUNCHES.keys():
        sys.exit(f"no framework {min(unknown)!r}; choose from {', '.join(LAUNCHES)}")
    config = LlamaConfig(**llama.CONFIG)
    # Norms that were all ones could change places without changing the logits.
    manifest = sameseed.torch.trace(
        lambda: LlamaForCausalLM(config), overrides={"*norm.weight": "uniform(0.5, 1.5)"}
    )
    lock = sameseed.lock(manifest, llama.LOCK, seed=42)
    print(f"{'the lock':<42} {lock.digest()}", flush=True)
    model = sameseed.torch.init_(LlamaForCausalLM(config), lock)
    np.save(llama.LOGITS, model(torch.tensor([llama.TOKENS])).logits[0].detach())

    for name in sys.argv[1:] or LAUNCHES:
        script = Path(__file__).with_name(f"in_{name}.py")
        subprocess.run(
            [sys.executable, *LAUNCHES[name], script], env=os.environ | ON_CPUS, check=True
        )


if __name__ == "__main__":
    main()

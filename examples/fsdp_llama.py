"""One small Llama, the same on any mesh. Try it with 1, 2, 3 and 4 ranks:

    torchrun --nproc-per-node 4 examples/fsdp_llama.py --tensor-parallel 2

Every run prints the digest that `sameseed hash examples/tiny-llama.yaml --seed 42` does.
"""

import argparse

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import LlamaConfig, LlamaForCausalLM

import sameseed

CONFIG = LlamaConfig(
    vocab_size=251,
    hidden_size=64,
    intermediate_size=176,
    num_hidden_layers=2,
    num_attention_heads=4,
    tie_word_embeddings=True,
)


def sharded_model(tensor_parallel: int) -> LlamaForCausalLM:
    shape = (dist.get_world_size() // tensor_parallel, tensor_parallel)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("data", "tensor"))
    model = sameseed.torch.defer(lambda: LlamaForCausalLM(CONFIG))
    for layer in model.model.layers:
        if tensor_parallel > 1:
            plan = {
                "gate_proj": ColwiseParallel(),
                "up_proj": ColwiseParallel(),
                "down_proj": RowwiseParallel(),
            }
            parallelize_module(layer.mlp, mesh["tensor"], plan)
        fully_shard(layer, mesh=mesh["data"])
    return fully_shard(model, mesh=mesh["data"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensor-parallel", type=int, default=1)
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    model = sharded_model(arguments.tensor_parallel)

    sameseed.torch.init_(model, seed=42)
    digest = sameseed.torch.check(model, seed=42)

    tokens = torch.arange(16).view(1, 16)
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    if dist.get_rank() == 0:
        print(f"digest {digest}\nloss {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""torchtitan's own Llama under its own sharding. The digest and the loss are the same on any mesh:

torchrun --standalone --nproc-per-node 2 examples/training/titan_llama.py
"""

import torch
import torch.distributed as dist
from torchtitan.config import TrainingConfig
from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.distributed import parallelism_context
from torchtitan.models.llama3 import build_model_config

import sameseed

dist.init_process_group("gloo")
parallelism_context.device_type = "cpu"  # Leave this out on GPUs.
parallelism = ParallelismConfig(data_parallel_shard_degree=dist.get_world_size())
config = build_model_config("debugmodel", parallelism=parallelism, attn_backend="flex")
topology = parallelism_context.DistributedTopology(dist.get_world_size())
context = parallelism_context.ParallelismContext.from_config(parallelism, topology, dump_folder=".")


def parallelize(model: torch.nn.Module) -> None:
    model.parallelize(
        parallelism_context=context,
        training=TrainingConfig(mixed_precision_param="float32"),
        parallelism=parallelism,
        local_compile_regions=[],
        activation_remat=None,
        dump_folder=".",
    )


model = sameseed.torch.defer(config.build, init=lambda model: model.init_weights())
parallelize(model)
sameseed.torch.init_(model, seed=42)  # In place of to_empty and init_weights.
digest = sameseed.torch.check(model, seed=42)

tokens = torch.arange(33)
positions = torch.arange(32)
with torch.no_grad(), torch.compiler.set_stance("force_eager"), context.activate_spmd():
    logits = model(tokens[:-1], positions, model._get_attention_metadata(positions))
loss = torch.nn.functional.cross_entropy(logits, tokens[1:])

# The same model, started as torchtitan's trainer starts it, fits the manifest.
with torch.device("meta"):
    stock = config.build()
parallelize(stock)
with torch.no_grad(), context.activate_spmd():
    stock.to_empty(device="cpu")
    torch.manual_seed(dist.get_rank())  # On a CPU, each rank draws its shards by itself.
    stock.init_weights()
verdict = sameseed.torch.audit(stock, sameseed.torch.manifest_of(model))

if dist.get_rank() == 0:
    print(f"digest {digest}\nloss {loss.item():.5f}\n{verdict}")
dist.destroy_process_group()

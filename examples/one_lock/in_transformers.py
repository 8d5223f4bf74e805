"""Transformers under FSDP2. The lock has its names, so there is no layout."""

import llama
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

import sameseed

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
with torch.device("meta"):
    model = LlamaForCausalLM(LlamaConfig(**llama.CONFIG))
for module in (*model.model.layers, model):
    fully_shard(module, mesh=mesh)

sameseed.torch.init_(model, llama.LOCK)
digest = sameseed.torch.check(model, llama.LOCK)

with torch.no_grad():
    llama.report("Transformers, FSDP2", digest, model(torch.tensor([llama.TOKENS])).logits[0])
dist.destroy_process_group()

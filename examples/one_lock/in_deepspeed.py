"""Transformers under DeepSpeed ZeRO-3, filled after the optimizer has made its master copies."""

import deepspeed
import llama
import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM

import sameseed

SETTINGS = {
    "train_micro_batch_size_per_gpu": 1,
    "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 100},
    "zero_allow_untested_optimizer": True,
}

dist.init_process_group("gloo")
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would need a compiler.
deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
with deepspeed.zero.Init(config_dict_or_path=SETTINGS, dtype=torch.float32):
    model = LlamaForCausalLM(LlamaConfig(**llama.CONFIG))
optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
engine = deepspeed.initialize(model=model, optimizer=optimizer, config=SETTINGS)[0]

sameseed.torch.init_(engine, llama.LOCK)

tokens = torch.tensor([llama.TOKENS])
outputs = engine(tokens, labels=tokens)
engine.backward(outputs.loss)
engine.step()  # At a learning rate of 0, it leaves the weights as they were.
digest = sameseed.torch.check(engine, llama.LOCK)

llama.report("DeepSpeed, ZeRO-3", digest, outputs.logits[0].detach())
dist.destroy_process_group()

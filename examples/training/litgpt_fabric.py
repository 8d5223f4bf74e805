"""A litgpt model under Lightning Fabric. The digest and the loss are the same on any mesh:

torchrun --standalone --nproc-per-node 2 examples/training/litgpt_fabric.py
"""

import os

import lightning
import torch
from lightning.fabric.plugins.environments import TorchElasticEnvironment
from litgpt import GPT, Config
from litgpt.pretrain import initialize_weights

import sameseed

fabric = lightning.Fabric(
    accelerator="cpu",
    strategy="ddp",
    devices=int(os.environ["WORLD_SIZE"]),
    plugins=[TorchElasticEnvironment()],
)
fabric.launch()
config = Config.from_name("tiny-llama-1.1b", n_layer=2, n_embd=128, intermediate_size=352)


def init(model: GPT) -> None:
    """What litgpt's pretraining does after building the model."""
    initialize_weights(fabric, model, n_layer=config.n_layer, n_embd=config.n_embd)


model = sameseed.torch.defer(lambda: GPT(config), init=init)
sameseed.torch.init_(model, seed=42, device=fabric.device)  # DDP takes a model that has memory.
model = fabric.setup(model)
digest = sameseed.torch.check(model, seed=42)

batch = torch.arange(4 * 17).view(4, 17).chunk(fabric.world_size)[fabric.global_rank]
loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).transpose(1, 2), batch[:, 1:])
fabric.backward(loss)
loss = fabric.all_reduce(loss.detach())

# The same model, started as litgpt starts it, fits the manifest.
with fabric.init_module(empty_init=True):
    stock = GPT(config)
init(stock)
verdict = sameseed.torch.audit(fabric.setup(stock), sameseed.torch.manifest_of(model))

fabric.print(f"digest {digest}\nloss {loss.item():.5f}\n{verdict}")

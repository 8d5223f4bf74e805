"""Run by test_trainers.py under torchrun."""

import accelerate
import lightning_fabric
import torch
import torch.distributed as dist
from lightning_fabric.plugins.environments import TorchElasticEnvironment
from torch import nn

from sameseed.torch import check, init_, trace


def new():
    return nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 3))


dist.init_process_group("gloo")
manifest, sample = trace(new, seed=1), torch.ones(4)
fabric = lightning_fabric.Fabric(
    accelerator="cpu", strategy="ddp", devices=2, plugins=[TorchElasticEnvironment()]
)
fabric.launch()
for wrap in (fabric.setup, accelerate.Accelerator(cpu=True).prepare):
    model = wrap(new())
    assert any(isinstance(each, nn.parallel.DistributedDataParallel) for each in model.modules())
    assert check(init_(model, manifest), manifest) == manifest.digest()
    assert torch.equal(model(sample), init_(new(), manifest)(sample))
print("all scenarios passed")
dist.barrier()

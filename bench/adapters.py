"""init_ under each framework, beside a plain model with as many local elements. Two CPU ranks."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from measure import extra_mib, heading, interleave, judge, ratio, timed
from programs import torchrun

if "RANK" not in os.environ:
    print(torchrun(2, __file__), end="")
    sys.exit()

import deepspeed
import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.transformer_block import TransformerBlock
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

import sameseed

WIDTH, LAYERS = 2048, 48  # As many weights as four of Megatron's layers.


def plain(layers: int = LAYERS) -> Any:
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, device="meta") for _ in range(layers)))
    return model.to_empty(device="cpu")


def manifest_of(layers: int) -> sameseed.Manifest:
    return sameseed.Manifest(f"""
seed: 1
tensors:
  "{{0..{layers - 1}}}.weight": {{shape: [{WIDTH}, {WIDTH}], init: normal(std=0.02)}}
  "{{0..{layers - 1}}}.bias": {{shape: [{WIDTH}], init: zeros}}
""")


def settings(stage: int) -> dict[str, Any]:
    return {
        "train_micro_batch_size_per_gpu": 1,
        "zero_optimization": {"stage": stage},
        "zero_allow_untested_optimizer": True,
    }


def partitioned() -> Any:
    with deepspeed.zero.Init(config_dict_or_path=settings(3), dtype=torch.float32):
        return nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))


def engine(stage: int, layers: int) -> Any:
    optimizer = torch.optim.SGD((model := plain(layers)).parameters(), lr=0.0)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=settings(stage))[0]


def megatron() -> Any:
    config = TransformerConfig(
        num_layers=4,
        hidden_size=WIDTH,
        num_attention_heads=16,
        tensor_model_parallel_size=2,
        use_cpu_initialization=True,
    )
    return TransformerBlock(config, get_gpt_layer_local_spec())


def measure(what: str, build: Callable[[], Any], manifest: sameseed.Manifest) -> None:
    trials = {
        "adapter": partial(sameseed.torch.init_, build(), manifest),
        "plain": partial(sameseed.torch.init_, plain(LAYERS // 2), manifest_of(LAYERS // 2)),
    }
    samples = interleave({name: timed(work) for name, work in trials.items()}, 9)
    memory = extra_mib(trials["adapter"])
    if dist.get_rank() == 0:
        judge(what, ratio(samples, "adapter", "plain"), "x the plain time", most=1.25)
        judge("its memory", [memory], "MiB", most=64)


dist.init_process_group("gloo")
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
parallel_state.initialize_model_parallel(2)
if dist.get_rank() == 0:
    heading("Adapters")
WHOLE, MESH = manifest_of(LAYERS), dist.device_mesh.init_device_mesh("cpu", (2,))
measure("FSDP2", lambda: fully_shard(plain(), mesh=MESH), WHOLE)
measure("FSDP1", lambda: FullyShardedDataParallel(plain(), device_id=torch.device("cpu")), WHOLE)
measure("Megatron-Core", megatron, sameseed.torch.trace(megatron, seed=1))
measure("ZeRO-3, under zero.Init", partitioned, WHOLE)
measure("ZeRO-3, with master copies", partial(engine, 3, LAYERS), WHOLE)
measure("ZeRO-2, with master copies", partial(engine, 2, LAYERS // 2), manifest_of(LAYERS // 2))

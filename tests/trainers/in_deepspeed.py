"""Run by test_trainers.py under torchrun."""

import itertools

import deepspeed
import pytest
import torch
import torch.distributed as dist
from torch import nn

import sameseed
from digests import digest_of
from sameseed.torch import audit, check, defer, digest, init_, trace

dist.init_process_group("gloo")
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
TOKENS = torch.arange(5)


def new():
    model = nn.Sequential(nn.Embedding(11, 7), nn.LayerNorm(7), nn.Linear(7, 7), nn.Linear(7, 11))
    model[3].weight = model[0].weight
    model[2].bias.requires_grad = False
    return model


def settings(stage, dtype, **more):
    return {
        "train_micro_batch_size_per_gpu": 1,
        "zero_optimization": {"stage": stage, "stage3_param_persistence_threshold": 20},
        "zero_allow_untested_optimizer": True,
        "bf16": {"enabled": dtype == "bf16"},
        **more,
    }


def engine_for(model, config):
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.0)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def step(engine):
    engine.backward(engine(TOKENS).square().mean())
    engine.step()


MANIFEST = trace(new, seed=1)
LOCK = sameseed.lock(MANIFEST)
CONFIGS = [(d, settings(s, d)) for s, d in itertools.product(range(4), ("f32", "bf16"))]
CONFIGS += [("bf16", settings(1, "bf16", data_types={"grad_accum_dtype": "fp32"}))]

for dtype, config in CONFIGS:
    engine = engine_for(new(), config)
    for seed, given in ((2, engine), (1, engine.module)):
        init_(given, MANIFEST, seed=seed)
        step(engine)
        assert check(given, MANIFEST, seed=seed) == MANIFEST.digest(seed=seed, dtype=dtype), config
    plain = init_(new().to(engine.module[0].weight.dtype), MANIFEST)
    assert torch.equal(engine(TOKENS), plain(TOKENS)), config

# Weights that were put in behind the optimizer's back would not outlast a step.
for stage in (0, 2):
    engine = engine_for(new(), settings(stage, "bf16"))
    engine.module.load_state_dict(init_(new(), LOCK).state_dict())
    with pytest.raises(sameseed.MismatchError, match="its optimizer would restore other values"):
        check(engine, LOCK)

# What has a master copy is what the optimizer was given, whatever requires a gradient now.
model = new()
optimizer = torch.optim.SGD(model[1].parameters(), lr=0.0)
engine = deepspeed.initialize(model=model, optimizer=optimizer, config=settings(3, "bf16"))[0]
model[1].weight.requires_grad = False
init_(engine, MANIFEST).module[1].weight.requires_grad = True
step(engine)
assert check(engine, MANIFEST) == MANIFEST.digest(dtype="bf16")
with pytest.raises(sameseed.InputError, match="as ZeRO-3 leaves its tensors in a state dict"):
    digest(model.state_dict())

# Inside zero.Init, defer gives a partitioned model. Outside, init_ comes before the engine.
for dtype in ("f32", "bf16"):
    kind = torch.float32 if dtype == "f32" else torch.bfloat16
    with deepspeed.zero.Init(config_dict_or_path=settings(3, dtype), dtype=kind):
        model = defer(new)
    assert model[0].weight.ds_tensor.numel() == 26 and model[3].weight is model[0].weight
    for engine in (
        init_(engine_for(model, settings(3, dtype)), seed=1),
        engine_for(init_(defer(new).to(kind), seed=1), settings(2, dtype)),
    ):
        step(engine)
        assert check(engine, seed=1) == MANIFEST.digest(dtype=dtype)
        assert audit(engine)

with deepspeed.zero.Init(config_dict_or_path=settings(3, "f32"), dtype=torch.float32):
    model = new()
    with pytest.raises(sameseed.TraceError, match=r"outside zero\.Init"):
        trace(new)
assert check(init_(model, LOCK), LOCK) == MANIFEST.digest()
with pytest.raises(sameseed.InputError, match="ZeRO-3 has partitioned it"):
    sameseed.torch.fill_(model[0].weight, "ones", seed=1)
model[0].weight.ds_tensor[0] += dist.get_rank() == 1
with pytest.raises(sameseed.MismatchError, match=r"0\.weight: wrong values on rank 1$"):
    check(model, LOCK)

engine = engine_for(init_(model, LOCK), settings(3, "f32"))
engine.optimizer.param_groups[0]["lr"] = 0.1
step(engine)
trained = digest(engine)
with deepspeed.zero.GatheredParameters(list(model.parameters())):
    assert trained == digest(model) == digest_of(dict(model.named_parameters())) != LOCK.digest()

print("all scenarios passed")
dist.barrier()

"""Run by test_torch.py under torchrun: deferred models, ranks' own seeds, and audits of shards."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as Fsdp1
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard

import sameseed
from likeness import holding
from programs import unsealed
from sameseed.torch import audit, check, defer, init_, manifest_of, trace

dist.init_process_group("gloo")
RANK, MESH = dist.get_rank(), init_device_mesh("cpu", (2,))


def new():
    return nn.Sequential(nn.Linear(90, 101), nn.LayerNorm(101))


DIGEST = trace(new).digest(seed=1)

# A wrapper round a parent, with a tensor of the parent's own in the same flat shard.
parent = nn.Sequential(defer(new), head := nn.Linear(3, 3))
head.weight.data.fill_(7)
init_(fully_shard(parent, mesh=MESH), seed=1)
assert check(parent, seed=1) == DIGEST and head.weight.full_tensor().eq(7).all()
assert audit(parent)
parent = nn.Sequential(init_(defer(new), seed=2), nn.Linear(3, 3))
assert check(init_(Fsdp1(parent, device_id=torch.device("cpu")), seed=1), seed=1) == DIGEST

# The ranks share the proof of a lock that has no seal, and each hears of a failure.
old = unsealed(sameseed.lock(trace(new), seed=1).text)
model = fully_shard(defer(new), mesh=MESH)
assert check(init_(model, sameseed.Manifest(old)), sameseed.Manifest(old)) == DIGEST
edited = sameseed.Manifest(old.replace('seed: "1"', 'seed: "2"'))
for call in (init_, check):
    with pytest.raises(sameseed.MismatchError, match="but the lock says"):
        call(model, edited)
assert check(model, edited, trust_lock=True) == DIGEST

# Seeds from outside the builder are data parallelism.
torch.manual_seed(RANK)
assert check(init_(defer(new), seed=1), seed=1) == DIGEST
outside = torch.Generator().manual_seed(RANK)
check(init_(defer(holding(w=lambda: torch.randn(9, generator=outside))), seed=1), seed=1)

# In each of these, PyTorch gives the ranks different values under one name.
for draw in (
    lambda: (torch.manual_seed(RANK), torch.randn(9))[1],
    lambda: torch.randn(9, generator=torch.Generator().manual_seed(RANK)),
    lambda: [torch.randn(9) for _ in range(2)][RANK],
):
    model = init_(defer(holding(w=draw)), seed=1)
    with pytest.raises(sameseed.MismatchError, match=r"^w: .* on rank 1 than on rank 0.*scope="):
        check(model, seed=1)


def with_buffer():
    torch.manual_seed(RANK)
    (model := nn.LayerNorm(2)).register_buffer("basis", torch.randn(9), persistent=False)
    return model


with pytest.raises(sameseed.MismatchError, match=r"^basis: .* on rank 1 than on rank 0"):
    check(init_(defer(with_buffer), seed=1), seed=1)
with pytest.raises(sameseed.TraceError, match="w: keeps only part of a larger draw"):
    defer(holding(w=lambda: torch.randn(8, 4).chunk(2)[RANK].clone()))

manifest = manifest_of(defer(holding(w=lambda: torch.randn(100, 100))))
for axis, shape in enumerate([(50, 100), (100, 50)]):
    for seed, cause in ((RANK, "ok: "), (0, "repeat those")):
        torch.manual_seed(seed)
        state = {"w": DTensor.from_local(torch.randn(shape), MESH, [Shard(axis)])}
        assert cause in str(audit(state, manifest))
torch.manual_seed(RANK)
assert "the replica in rank" in str(audit({"w": torch.randn(100, 100)}, manifest))

# Init code that runs on a sharded meta tensor would be undone as well.
model = fully_shard(defer(new), mesh=MESH)
nn.init.zeros_(model[0].weight)
with pytest.raises(sameseed.InputError, match=r"0\.weight: was written to after defer"):
    init_(model, seed=1)

print("all scenarios passed")
dist.barrier()
dist.destroy_process_group()

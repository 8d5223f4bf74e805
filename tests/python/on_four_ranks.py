"""Run by test_torch.py under torchrun, beside m.yaml and m.lock. full_tensor() is the oracle."""

import sys

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import sameseed

FORWARD = torch.__version__ >= "2.6"  # Before that, FSDP2 has no forward pass on a CPU.
if FORWARD:
    from torch.distributed.fsdp import fully_shard
else:
    from torch.distributed._composable.fsdp import fully_shard

dist.init_process_group("gloo")
RANK = dist.get_rank()
LINE = init_device_mesh("cpu", (4,))
GRID = init_device_mesh("cpu", (2, 2), mesh_dim_names=("outer", "inner"))
MANIFEST = sameseed.Manifest.load("m.yaml")
EXPECTED = {name: torch.from_numpy(array) for name, array in MANIFEST.arrays().items()}


def new(device="meta"):
    with torch.device(device):
        return nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 5), nn.Linear(5, 1))


def tensor_parallel(mesh):
    return parallelize_module(new(), mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})


def stage():
    model = new()
    for index in range(3):
        if index != RANK:
            model[index] = nn.Identity()
    return model


WAYS = {
    "DDP": lambda: nn.parallel.DistributedDataParallel(new("cpu")),
    "FSDP2, with uneven and empty shards": lambda: fully_shard(new(), mesh=LINE),
    "hybrid sharding": lambda: fully_shard(new(), mesh=GRID),
    "tensor parallelism": lambda: tensor_parallel(LINE),
    "FSDP2 over tensor parallelism": lambda: fully_shard(
        tensor_parallel(GRID["inner"]), mesh=GRID["outer"]
    ),
    "pipeline stages, one of them empty": stage,
}
sample = torch.ones(2, 6)
reference = sameseed.torch.init_(new(), MANIFEST)(sample)
for way, build in WAYS.items():
    model = sameseed.torch.init_(build(), MANIFEST)
    assert sameseed.torch.check(model, MANIFEST) == MANIFEST.digest(), way
    for name, tensor in model.state_dict().items():
        whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
        assert torch.equal(whole, EXPECTED[name.removeprefix("module.")]), (way, name)
    if build is not stage and (FORWARD or way in ("DDP", "tensor parallelism")):
        torch.testing.assert_close(model(sample), reference)

for placements in ([Shard(0), Shard(0)], [Shard(1), Shard(0)], [Replicate(), Shard(1)]):
    tensor = sameseed.torch.fill_(
        distribute_tensor(torch.zeros(5, 7), GRID, placements), "normal", seed=1
    )
    assert torch.equal(
        tensor.full_tensor(), torch.from_numpy(sameseed.tensor("normal", (5, 7), seed=1))
    )

for way in ("FSDP2, with uneven and empty shards", "hybrid sharding"):
    model = sameseed.torch.init_(WAYS[way](), MANIFEST)
    for source, server in (("m.yaml", None), ("m.lock", None), ("m.yaml", sys.argv[1])):
        assert sameseed.torch.check(model, source, server=server) == MANIFEST.digest()
        bits = model[0].weight.detach().to_local().view(torch.int32)
        bits[1, 1] ^= RANK == 2
        with pytest.raises(sameseed.MismatchError, match=r"0\.weight: wrong values on rank 2$"):
            sameseed.torch.check(model, source, server=server)
        bits[1, 1] ^= RANK == 2

# Another framework's arrangement of the same model, sharded, gives the same digest.
for source in ("m.yaml", "m.lock"):
    layout = sameseed.torch.trace_layout(
        lambda given: {
            "w": torch.cat([t.t().flatten() for t in map(given.get, sorted(given))]).view(-1, 1)
        },
        source,
    )
    model = nn.Module()
    model.w = nn.Parameter(torch.empty(107, 1, device="meta"))
    model = sameseed.torch.init_(fully_shard(model, mesh=LINE), source, layout=layout)
    assert sameseed.torch.check(model, source, layout=layout) == MANIFEST.digest()
    assert torch.equal(model.w.full_tensor()[8:56, 0], EXPECTED["0.weight"].T.flatten())

# A forward pass leaves gathered copies in place of the shards.
if FORWARD:
    model = sameseed.torch.init_(fully_shard(new(), mesh=LINE), MANIFEST, seed=1)
    with torch.no_grad():
        model(sample)
        sameseed.torch.init_(model, MANIFEST).reshard()
        torch.testing.assert_close(model(sample), reference)

model = sameseed.torch.init_(fully_shard(new(), mesh=LINE), MANIFEST, seed=RANK)
with pytest.raises(sameseed.MismatchError, match="another manifest or seed"):
    sameseed.torch.check(model, MANIFEST, seed=RANK)
with pytest.raises(sameseed.InputError, match=r"rank 3: .*meta device"):
    sameseed.torch.check(new("meta" if RANK == 3 else "cpu"), MANIFEST)

print("all scenarios passed")
dist.destroy_process_group()

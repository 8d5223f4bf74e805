"""Run by test_torch.py under torchrun: FSDP1, ties under wrappers, digests and checkpoints."""

import itertools

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as Fsdp1
from torch.distributed.fsdp import ShardingStrategy, StateDictType, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

import sameseed
from digests import digest_of
from sameseed.torch import check, digest, init_

dist.init_process_group("gloo")
RANK, MESH = dist.get_rank(), init_device_mesh("cpu", (3,))
TOKENS = torch.arange(5)


def new(tied=True, words=11):
    inner = nn.Sequential(nn.Linear(7, 5), nn.LayerNorm(5), nn.Linear(5, 7))
    model = nn.Sequential(nn.Embedding(words, 7), Block(inner), nn.Linear(7, words))
    if tied:
        model[2].weight = model[0].weight
    return model


class Block(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.gain = inner, nn.Parameter(torch.rand(1, 7) + 1)
        self.register_buffer("count", torch.tensor(4))

    def forward(self, x):
        return self.inner(x) * self.gain


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        model(TOKENS).square().mean().backward()
        optimizer.step()


def untied(state):
    return {name: tensor for name, tensor in state.items() if name != "2.weight"}


MANIFEST = sameseed.torch.trace(new, seed=5)
LOCK = sameseed.lock(MANIFEST)
EXPECTED = init_(new(), MANIFEST)(TOKENS)

strategies = ShardingStrategy.FULL_SHARD, ShardingStrategy.SHARD_GRAD_OP, ShardingStrategy.NO_SHARD
for original, strategy in itertools.product((False, True), strategies):
    model = Fsdp1(
        new(),
        use_orig_params=original,
        sharding_strategy=strategy,
        auto_wrap_policy=ModuleWrapPolicy([Block]),
        device_id=torch.device("cpu"),
    )
    init_(model, MANIFEST, seed=6)
    model(TOKENS)  # Which leaves gathered copies behind.
    init_(model, LOCK)
    assert torch.equal(model(TOKENS), EXPECTED)
    assert check(model, LOCK) == check(model, MANIFEST) == digest(model) == MANIFEST.digest()
    train(model)
    with Fsdp1.summon_full_params(model):
        whole = {name: tensor.clone() for name, tensor in model.named_parameters()}
        whole = {name.replace("_fsdp_wrapped_module.", ""): t for name, t in whole.items()}
        with pytest.raises(sameseed.InputError, match="leave summon_full_params"):
            digest(model)
    assert digest(model) == digest_of(whole | {"1.count": torch.tensor(4)}) != MANIFEST.digest()

model = init_(Fsdp1(new(), use_orig_params=True, device_id=torch.device("cpu")), MANIFEST)
with pytest.raises(sameseed.InputError, match="says that it is a shard"):
    init_(model.module, MANIFEST)
with Fsdp1.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
    assert check(model.state_dict(), MANIFEST) == MANIFEST.digest()

model = Fsdp1(new(), device_id=torch.device("cpu"))
with pytest.raises(sameseed.InputError, match="FSDP1 has flattened it"):
    digest(model.module[0])

with pytest.raises(sameseed.InputError, match="a wrapper or an optimizer already has them"):
    init_(nn.parallel.DistributedDataParallel(new(tied=False)), MANIFEST)
with pytest.raises(sameseed.InputError, match="uneven shards"):
    init_(fully_shard(new(tied=False), mesh=MESH), MANIFEST)

# Even shards can be tied again, and then train as if they always had been.
even = sameseed.torch.trace(lambda: new(words=12), seed=5)
twins = [init_(fully_shard(new(tied, 12), mesh=MESH), even) for tied in (True, False)]
for model in twins:
    train(model)
    assert model[2].weight is model[0].weight
torch.testing.assert_close(twins[0](TOKENS), twins[1](TOKENS))

# A trainer starts from a seed as it would from a checkpoint, trains, saves, and is resharded.
model = fully_shard(new(), mesh=MESH)
dcp.load(model.state_dict(), storage_reader=sameseed.torch.ManifestReader(LOCK))
assert check(model, LOCK) == check(model.state_dict(), LOCK) == MANIFEST.digest()
train(model)
trained = digest(model)
whole = {n: t.full_tensor() if n != "1.count" else t for n, t in model.state_dict().items()}
assert trained == digest(model.state_dict()) == digest_of(untied(whole)) != MANIFEST.digest()
dcp.save(model.state_dict(), checkpoint_id="saved")
replicated = new()
dcp.load(replicated.state_dict(), checkpoint_id="saved")
assert digest(replicated) == digest(replicated, MANIFEST) == trained
replicated[2].bias.data[0] += RANK == 1
with pytest.raises(sameseed.MismatchError, match=r"2\.bias: the replica in rank 1 differs"):
    digest(replicated)
stage = {name: tensor for name, tensor in whole.items() if name.startswith(str(RANK))}
assert digest(stage, MANIFEST) == trained


def convert(state):
    joined = torch.cat([state.pop("1.inner.0.weight").t(), state.pop("1.inner.2.weight")], 1)
    return state | {"joined": nn.functional.pad(joined, (0, 0, 0, 1)).repeat(2, 1)}


# An inference engine has the same weights in another layout, on another mesh.
layout, engine = sameseed.torch.trace_layout(convert, MANIFEST), convert(dict(whole))
engine["joined"] = dist.tensor.distribute_tensor(engine["joined"], MESH, [dist.tensor.Shard(1)])
assert digest(engine, MANIFEST, layout) == trained

# Only some of the ranks hold the model.
state = untied(init_(new(), MANIFEST).state_dict())
pair = dist.new_group([0, 1])
if RANK < 2:
    assert check(state, LOCK, group=pair) == MANIFEST.digest()
assert check(state if RANK else {}, LOCK) == MANIFEST.digest()

# The ranks may have the one model from different places.
sources = MANIFEST, LOCK, sameseed.lock(MANIFEST, dtype="bf16")
assert check(state, sources[RANK]) == digest(state, sources[RANK]) == MANIFEST.digest()

print("all scenarios passed")
dist.barrier()
dist.destroy_process_group()

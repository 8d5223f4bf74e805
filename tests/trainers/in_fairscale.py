"""Run by test_trainers.py under torchrun."""

import pytest
import torch
import torch.distributed as dist
from fairscale.nn.model_parallel import initialize_model_parallel
from fairscale.nn.model_parallel.layers import ColumnParallelLinear

import sameseed
from sameseed.torch import defer, fill_

dist.init_process_group("gloo")
initialize_model_parallel(
    2, model_parallel_backend="gloo", pipeline_backend="gloo", ddp_backend="gloo"
)
with pytest.raises(sameseed.TraceError, match=r"weight: keeps only part.*fill_\(shape=, slice=\)"):
    defer(lambda: ColumnParallelLinear(8, 6))

# The error's advice gives each rank its own rows.
layer, rows = ColumnParallelLinear(8, 6), slice(3 * dist.get_rank(), 3 * dist.get_rank() + 3)
fill_(layer.weight, "xavier_normal", seed=1, name="w", shape=(6, 8), slice=rows)
whole = torch.from_numpy(sameseed.tensor("xavier_normal", (6, 8), seed=1, name="w"))
torch.testing.assert_close(layer(torch.eye(8)).T, whole)
print("all scenarios passed")
dist.barrier()

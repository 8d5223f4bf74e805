"""Run twice by test_jax.py, with a port and an index."""

import functools
import sys

import jax
import numpy as np
import pytest
from jax._src import xla_bridge
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import sameseed

if jax.__version_info__ < (0, 12):
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    library = xla_bridge.xla_client._xla
else:
    library = xla_bridge._jax
library.make_gloo_tcp_collectives = functools.partial(
    library.make_gloo_tcp_collectives, interface="lo"
)
ADDRESS, INDEX = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2])
jax.distributed.initialize(
    ADDRESS, 2, INDEX, local_device_ids=[0, 1], coordinator_bind_address=ADDRESS
)

mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ["process", "device"])
manifest = sameseed.Manifest("""
seed: 3
tensors:
  w.{0..1}: {shape: 4x6, init: normal}
  b: {shape: 4, init: uniform}
""")
layout = sameseed.Layout("""
layout: 1
tensors:
  w: stack(0, w.{0..1} | permute(1, 0))
  b: b
""")
specs = {"w": PartitionSpec(None, "process", "device"), "b": PartitionSpec("device")}
shardings = {name: NamedSharding(mesh, spec) for name, spec in specs.items()}
tree = sameseed.jax.load(manifest, layout=layout, sharding=shardings)
for source in (manifest, sameseed.lock(manifest)):
    assert sameseed.jax.check(tree, source, layout=layout) == manifest.digest()

for name, right in tree.items():
    shards = [shard.data for shard in right.addressable_shards]
    shards[1] += INDEX
    wrong = jax.make_array_from_single_device_arrays(right.shape, right.sharding, shards)
    with pytest.raises(sameseed.MismatchError, match=f"{name}: wrong values on rank 1$"):
        sameseed.jax.check(tree | {name: wrong}, manifest, layout=layout)

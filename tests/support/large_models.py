"""Models and clusters of the sizes that the service is for."""

from programs import stubs

# The experts of DeepSeek-V3 in fp8, one tensor each: 89,088 outputs with their scales.
SEPARATE_EXPERTS = """
seed: 42
dtype: f8_e4m3fn
scaling: dynamic:block
tensors:
  model.layers.{{3..60}}.mlp.experts.{{0..255}}.gate_proj.weight: &expert
    shape: [{rows}, {columns}]
    init: normal(std=0.02)
  model.layers.{{3..60}}.mlp.experts.{{0..255}}.up_proj.weight: *expert
  model.layers.{{3..60}}.mlp.experts.{{0..255}}.down_proj.weight: *expert
"""


def reports_of(stub, model, world, axis=0, field="share"):
    """What each rank would report of its shard, a CheckRequest for each."""
    messages, _ = stubs()
    for rank in range(world):
        shard = {"rank": rank, "world": world, "axis": axis}
        outputs = stub.Checksum(messages.ChecksumRequest(model={**model, "shard": shard})).outputs
        request = messages.CheckRequest()
        held = request.ranks.add(rank=rank).outputs
        for output in outputs:
            # A tensor that lacks the axis is whole on every rank, with a share on the first alone.
            own = field if output.HasField("slice") else "crc64"
            held.add(name=output.name, slice=output.slice, **{own: getattr(output, own)})
        yield request

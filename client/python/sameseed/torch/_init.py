"""init_ and fill_."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar, Unpack

import torch
from torch import nn

from sameseed._arguments import Slice
from sameseed._generators import generator_for
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike, check_made
from sameseed._plans import Options, Shape, box_of, make_plan, sizes_of
from sameseed._server import ServerLike
from sameseed.errors import InputError, TraceError
from sameseed.torch._buffers import buffer_values, require_values, write_buffers
from sameseed.torch._chosen import Chosen
from sameseed.torch._materialize import materialize
from sameseed.torch._memory import Shard, fill, shares_of
from sameseed.torch._model import Match, reshard, tensors_of
from sameseed.torch._recorder import is_tracing
from sameseed.torch._shards import is_dtensor, local_of

Module = TypeVar("Module", bound=nn.Module)


def init_(
    model: Module,
    manifest: ManifestLike,
    *,
    seed: int | None = None,
    device: torch.device | str | None = None,
    buffers: Mapping[str, torch.Tensor] | None = None,
    server: ServerLike | None = None,
    strict_device: bool = False,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
) -> Module:
    """Fills this rank's part of every parameter and buffer, in the model's own dtypes.

    It needs no communication. Call it after sharding the model. The arguments are checked before
    anything is written.

    With a lock, it raises MismatchError unless the tensors that this rank holds whole have the
    lock's checksums, and so do the smallest of the others. `check` proves the rest.

    Args:
        model: May be on the meta device, sharded, wrapped, or one stage of a pipeline.
        manifest: A Manifest, or the path of a manifest or a lock.
        seed: Replaces the manifest's default.
        device: Where meta tensors get memory. By default, a DTensor's mesh, or the default device.
        buffers: Values for non-persistent or computed buffers that nothing else initializes.
        server: Where to generate, if not in this process.
        strict_device: Raise DeviceError, instead of warning, if the values of a tensor on a CUDA
            GPU would have to be computed on the CPU.
        layout: A Layout or its path, if the model's tensors are not arranged as the manifest's are.
        only: Globs of the manifest's names. Every other tensor is left as it is.
    """
    chosen = Chosen(manifest, seed, layout, only)
    weights = chosen.weights
    reshard(model)
    matches = chosen.matches(model)
    # This also refuses placements that cannot be followed.
    tasks = [shard.task for match in matches for shard in match.shards()]
    check_made(weights, [task for task in tasks if not weights.is_recorded(task)])
    unlisted = {
        name: buffer
        for name, buffer in tensors_of(model, persistent=False)
        if only is None or name in (buffers or {})
    }
    own = unlisted | chosen.computed_in(model)
    with torch.inference_mode(False):  # Or the new tensors could never be trained.
        computed = buffer_values(model, own, buffers or {}, chosen.traced)
        require_values(own, computed)
        materialize(model, [*(match.tensor for match in matches), *own.values()], device)

    tensors = dict(tensors_of(model))
    shards = [s for match in matches for s in replace(match, tensor=tensors[match.name]).shards()]
    with torch.no_grad(), generator_for(server) as generator:
        fill(shards, generator, strict_device)
        write_buffers(model, computed)
    if whole := [shard for shard in shards if weights.is_recorded(shard.task)]:
        check_made(weights, [shard.task for shard in whole], shares_of(whole))
    return model


def fill_(
    tensor: torch.Tensor,
    init: str,
    *,
    seed: int,
    name: str = "",
    shape: Shape | None = None,
    slice: Slice | None = None,
    server: ServerLike | None = None,
    strict_device: bool = False,
    **options: Unpack[Options],
) -> torch.Tensor:
    """Fills a tensor in place, in its own dtype, whatever its device and strides.

    A DTensor gets this rank's part. For a shard that is a plain tensor, as in Megatron, give the
    whole tensor's `shape` and the `slice` that this is, such as "0:128,:". `strict_device` is as in
    `init_`, and the other arguments are those of `sameseed.tensor`.
    """
    if not isinstance(tensor, torch.Tensor) or local_of(tensor).is_meta:
        raise InputError("fill_ needs a tensor that has memory; init_ takes meta-device models")
    if is_tracing():
        raise TraceError("fill_ cannot be traced; use torch.nn.init there, or overrides=")
    plan = make_plan(
        init, tensor.shape if shape is None else shape, seed, name, tensor.dtype, None, options
    )
    box = box_of(plan, slice)
    if sizes_of(box) != tuple(tensor.shape):
        raise InputError(
            f"the tensor has shape {list(tensor.shape)}, but the slice has {list(sizes_of(box))}"
        )
    if not is_dtensor(tensor):
        shards = [Shard(plan.tasks(box)[0], local_of(tensor))]
    elif plan.shape == list(tensor.shape):
        shards = Match(name, tensor, plan).shards()
    else:
        raise InputError("a DTensor knows its own part; leave shape and slice out")
    with torch.no_grad(), generator_for(server) as generator:
        fill(shards, generator, strict_device)
    return tensor

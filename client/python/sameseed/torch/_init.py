"""init_ and fill_."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar, Unpack

import torch
from torch import nn

from sameseed._manifest import ManifestLike, as_manifest, entries_of
from sameseed._plans import Options, Shape, Slice, box_of, make_plan, sizes_of
from sameseed._server import ServerLike, source_for
from sameseed.errors import InputError, TraceError
from sameseed.torch._buffers import buffer_values, write_buffers
from sameseed.torch._materialize import materialize
from sameseed.torch._memory import Part, fill
from sameseed.torch._model import Match, match_model, reshard, tensors_of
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
) -> Module:
    """Fills this rank's part of every parameter and buffer, in the model's own dtypes.

    It needs no communication. Call it after sharding the model. Everything is checked before
    anything is written.

    Args:
        model: May be on the meta device, sharded, wrapped, or one stage of a pipeline.
        manifest: A Manifest, or the path of a manifest or a lock.
        seed: Replaces the manifest's default.
        device: Where meta tensors get memory. By default, a DTensor's mesh, or the default device.
        buffers: Values for non-persistent buffers that nothing else initializes.
        server: Where to generate, if not in this process.
        strict_device: Raise DeviceError, instead of warning, if the values of a tensor on a CUDA
            GPU would have to be computed on the CPU.
    """
    manifest = as_manifest(manifest)
    entries = entries_of(manifest, seed)
    reshard(model)
    matches = match_model(model, entries)
    for match in matches:
        match.parts()  # Refuses placements that it cannot follow.
    with torch.inference_mode(False):  # Or the new tensors could never be trained.
        computed = buffer_values(model, buffers or {}, manifest.buffers)
        materialize(model, device)

    tensors = dict(tensors_of(model))
    parts = [p for match in matches for p in replace(match, tensor=tensors[match.name]).parts()]
    with torch.no_grad(), source_for(server) as source:
        fill(parts, source, strict_device)
        write_buffers(model, computed)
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
        parts = [Part(plan.tasks(box)[0], local_of(tensor))]
    elif plan.shape == list(tensor.shape):
        parts = Match(name, tensor, plan).parts()
    else:
        raise InputError("a DTensor knows its own part; leave shape and slice out")
    with torch.no_grad(), source_for(server) as source:
        fill(parts, source, strict_device)
    return tensor

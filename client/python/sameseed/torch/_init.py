"""init_ and fill_."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TypeVar, Unpack

import torch

from sameseed._arguments import Slice
from sameseed._chosen import Chosen
from sameseed._generators import generator_for
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike, check_made
from sameseed._plans import Options, Shape, box_of, make_plan, sizes_of
from sameseed._server import ServerLike
from sameseed.errors import InputError, TraceError
from sameseed.torch._adapters import ADAPTERS
from sameseed.torch._adapters.dtensor import is_dtensor, local_of, local_shards
from sameseed.torch._buffers import (
    buffer_values,
    given_values,
    remember,
    require_values,
    unlisted_in,
    write_buffers,
)
from sameseed.torch._deferred import subject_of
from sameseed.torch._edits import end_watch, refuse_edits
from sameseed.torch._group import ranks_of
from sameseed.torch._holdings import adopt, refuse_unknown_shard, reshard
from sameseed.torch._matching import Match, computed_in, matches_in
from sameseed.torch._materialize import materialize, warn_of_strays
from sameseed.torch._memory import LocalSlice, fill, shares_of
from sameseed.torch._model import Model, as_module
from sameseed.torch._ties import broken_ties, mend, require_mendable
from sameseed.torch._trace.recorder import is_tracing

Given = TypeVar("Given", bound=Model)


def _require_writable(match: Match) -> None:
    held = match.held
    if held.unwritable:
        raise InputError(f"{held.name}: {held.unwritable}")
    if held.tensor.is_meta and hasattr(held.module, "_hf_hook"):
        raise InputError(
            f"{held.name}: Accelerate has offloaded it, and would load the old values again; "
            "call init_ before offloading"
        )


def init_(
    model: Given,
    manifest: ManifestLike | None = None,
    *,
    seed: int | None = None,
    device: torch.device | str | None = None,
    buffers: Mapping[str, torch.Tensor] | None = None,
    server: ServerLike | None = None,
    strict_device: bool = False,
    layout: LayoutLike | None = None,
    only: str | Sequence[str] | None = None,
    trust_lock: bool = False,
) -> Given:
    """Fills this rank's part of every parameter and buffer, in the model's own dtypes.

    It needs no communication. Call it after sharding the model. The arguments are checked before
    anything is written. Ties that the manifest states are restored, and the master copies that
    DeepSpeed keeps are updated.

    With a lock, it raises MismatchError unless the tensors that this rank holds whole have the
    lock's checksums. If the lock has no seal, the others are first hashed whole.

    Args:
        model: May be on the meta device, sharded, wrapped, or one stage of a pipeline; or a list
            of stages. In a parent of modules that `defer` made, only those are filled.
        manifest: A Manifest, or the path of a manifest or a lock. A deferred model needs none.
        seed: Replaces the manifest's default.
        device: Where meta tensors get memory. By default, the device of the model's mesh, or else
            the default device.
        buffers: Values for non-persistent or computed buffers that nothing else initializes.
        server: Where to generate, if not in this process.
        strict_device: Raise DeviceError, instead of warning, if the values of a tensor on a CUDA
            GPU would have to be computed on the CPU.
        layout: A Layout or its path, if the model's tensors are not arranged as the manifest's are.
        only: Globs of the manifest's names. Every other tensor is left as it is.
        trust_lock: Do not hash whole tensors to prove a lock that has no seal.
    """
    as_module(model)  # This refuses a state dict.
    root, source, carried = subject_of(model, manifest, seed)
    chosen = Chosen(source, seed, layout, only, carried, trust_lock)
    weights, given = chosen.weights, given_values(buffers)
    reshard(root)
    matches = matches_in(root, chosen)
    if carried is not None:
        refuse_edits([held for match in matches for held in (match.held, *match.ties)])
    if chosen.stored and not matches and ranks_of(None).size == 1:
        warnings.warn(
            f"the model has no {next(iter(chosen.stored))!r}, nor any other tensor to fill",
            stacklevel=2,
        )
    for match in matches:
        _require_writable(match)
    require_mendable(root, broken := broken_ties(root, matches))
    # This also refuses placements that cannot be followed.
    tasks = [shard.task for match in matches for shard in match.shards()]
    check_made(weights, [task for task in tasks if not weights.is_recorded(task)], None, server)
    own = unlisted_in(root, chosen, given) | computed_in(root, chosen)
    with torch.inference_mode(False):  # Or the new tensors could never be trained.
        computed = buffer_values(root, own, given, chosen)
        require_values(own, computed, chosen)
        mend(matches, broken)
        tensors = [*(match.held.tensor for match in matches), *own.values()]
        if materialize(root, tensors, device) or broken:
            adopt(root)
            warn_of_strays(root)
            matches = matches_in(root, chosen)

    shards = [shard for match in matches for shard in match.shards()]
    with torch.no_grad(), generator_for(server) as generator:
        fill(shards, generator, strict_device)
        for memory, copy in (pair for match in matches for pair in match.held.copies()):
            copy.copy_(memory)
        write_buffers(root, computed)
    end_watch(root)
    remember(root, computed.keys(), given)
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

    A DTensor gets this rank's part. For a shard that is a plain tensor, give the
    whole tensor's `shape` and the `slice` that this is, such as "0:128,:". `strict_device` is as in
    `init_`, and the other arguments are those of `sameseed.tensor`.
    """
    if not isinstance(tensor, torch.Tensor) or local_of(tensor).is_meta:
        raise InputError("fill_ needs a tensor that has memory; init_ takes meta-device models")
    if is_tracing():
        raise TraceError("fill_ cannot be traced; use torch.nn.init there, or overrides=")
    if shape is None and not is_dtensor(tensor):
        label, advice = name or "the tensor", "give the whole tensor's shape=, and slice="
        if hasattr(tensor, "ds_id"):
            raise InputError(f"{label}: ZeRO-3 has partitioned it; use init_")
        adapter = next((each.name for each in ADAPTERS if each.splits_no_tensors()), "")
        refuse_unknown_shard(label, tensor, adapter, advice)
    plan = make_plan(
        init, tensor.shape if shape is None else shape, seed, name, tensor.dtype, None, options
    )
    box = box_of(plan, slice)
    if sizes_of(box) != tuple(tensor.shape):
        raise InputError(
            f"the tensor has shape {list(tensor.shape)}, but the slice has {list(sizes_of(box))}"
        )
    if not is_dtensor(tensor):
        shards = [LocalSlice(plan.tasks(box)[0], local_of(tensor))]
    elif plan.shape == list(tensor.shape):
        shards = [
            LocalSlice(plan.tasks(held)[0], view) for held, view in local_shards(name, tensor)
        ]
    else:
        raise InputError("a DTensor knows its own part; leave shape and slice out")
    with torch.no_grad(), generator_for(server) as generator:
        fill(shards, generator, strict_device)
    return tensor

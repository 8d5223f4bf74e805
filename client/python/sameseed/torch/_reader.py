"""A manifest, as a checkpoint that torch.distributed.checkpoint can load."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.distributed import checkpoint
from torch.futures import Future

from sameseed._chosen import Chosen
from sameseed._generators import generator_for
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike, check_made
from sameseed._plans import LONG_NAMES
from sameseed._server import ServerLike
from sameseed.errors import InputError
from sameseed.torch._adapters.dtensor import place_of
from sameseed.torch._memory import LocalSlice, fill, scales_shard, shares_of


def _metadata(shape: Sequence[int], dtype: torch.dtype) -> checkpoint.TensorStorageMetadata:
    chunk = checkpoint.ChunkStorageMetadata(torch.Size([0] * len(shape)), torch.Size(shape))
    properties = checkpoint.metadata.TensorProperties(dtype)
    return checkpoint.TensorStorageMetadata(properties, chunk.sizes, [chunk])


class ManifestReader(checkpoint.StorageReader):
    """Starts a trainer from a seed, by the way that it would resume from a checkpoint.

    >>> torch.distributed.checkpoint.load(state, storage_reader=ManifestReader("m.lock"))

    Each rank generates only what it asks for, in the dtype of the tensor that it loads into.

    Args:
        prefix: What the state dict's flattened keys have before the manifest's names, such as
            "model." for {"model": model.state_dict()}.
        buffers: Values for computed buffers, if the manifest is not trace's own result.

    The other arguments are those of `init_`.
    """

    def __init__(
        self,
        manifest: ManifestLike,
        *,
        seed: int | None = None,
        layout: LayoutLike | None = None,
        only: str | Sequence[str] | None = None,
        prefix: str = "",
        buffers: Mapping[str, torch.Tensor] | None = None,
        server: ServerLike | None = None,
        trust_lock: bool = False,
    ) -> None:
        self._chosen = Chosen(manifest, seed, layout, only, trust_lock=trust_lock)
        self._prefix, self._server = prefix, server
        values = {**self._chosen.traced, **(buffers or {})}
        self._computed = {name: values[name] for name in self._chosen.computed if name in values}
        for name, value in self._computed.items():
            self._chosen.require_shape(name, value.shape)

    def read_metadata(self, *_: Any, **__: Any) -> checkpoint.Metadata:
        tensors = {name: _metadata(v.shape, v.dtype) for name, v in self._computed.items()}
        for name, stored in self._chosen.stored.items():
            dtype = getattr(torch, LONG_NAMES[stored.task(stored.plan.dtype).dtype])
            tensors[name] = _metadata(stored.shape, dtype)
        return checkpoint.Metadata({self._prefix + name: each for name, each in tensors.items()})

    def _shard(self, name: str, box: list[tuple[int, int]], view: torch.Tensor) -> LocalSlice:
        plan, part, *_ = self._chosen.stored[name]
        if part:
            return scales_shard(plan, part, view)
        return LocalSlice(plan.with_dtype(str(view.dtype)).stored(box), view)

    def read_data(self, plan: checkpoint.LoadPlan, planner: checkpoint.LoadPlanner) -> Future:
        weights, tasks = self._chosen.weights, []
        crcs: list[int | None] = []
        targets, written = self._chosen.targets, dict[object, str]()
        # Another planner may load one tensor after another through the same memory.
        is_direct = type(planner) is checkpoint.DefaultLoadPlanner
        with torch.no_grad(), generator_for(self._server) as generator:
            for item in plan.items:
                name = item.storage_index.fqn.removeprefix(self._prefix)
                box = [(b, b + n) for b, n in zip(item.storage_offsets, item.lengths, strict=True)]
                view = planner.resolve_tensor(item).detach()
                if name in self._computed:
                    view.copy_(self._computed[name][tuple(slice(*ends) for ends in box)])
                else:
                    shard = self._shard(name, box, view)
                    other = written.setdefault(place_of(view), name)
                    if is_direct and view.numel() and targets.get(other) != targets.get(name):
                        raise InputError(
                            f"{other} and {name} are tied in the model, but not in the manifest"
                        )
                    fill([shard], generator, strict_device=False)
                    tasks.append(shard.task)
                    crcs += shares_of([shard]) if weights.is_recorded(shard.task) else [None]
                planner.commit_tensor(item, view)
        check_made(weights, tasks, crcs, self._server)
        done = Future()
        done.set_result(None)
        return done

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id:
            raise InputError("a ManifestReader reads its own manifest; leave checkpoint_id out")

    def set_up_storage_reader(self, *_: Any, **__: Any) -> None:
        """There is nothing to open."""

    def prepare_local_plan(self, plan: checkpoint.LoadPlan) -> checkpoint.LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[checkpoint.LoadPlan]) -> list[checkpoint.LoadPlan]:
        return plans

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return False

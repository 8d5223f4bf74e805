"""Writing and hashing tensors' memory, on any device and with any strides."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensor

from sameseed import _core
from sameseed._engine import Generator, engine
from sameseed._plans import LONG_NAMES, Box, slabs
from sameseed.errors import DeviceError, InputError

# What cannot be reached in place is staged this many elements at a time.
_SLAB = 1 << 22

Result = TypeVar("Result")


@dataclass(frozen=True)
class LocalSlice:
    """A task, and the view that holds or will hold its bytes."""

    task: _core.Task
    view: torch.Tensor

    def in_place(self, device: str) -> bool:
        plain = type(self.view) is torch.Tensor and not self.view.is_neg()
        return plain and self.view.device.type == device and self.view.is_contiguous()

    def check_memory(self, writing: bool) -> None:
        """Refuses what would crash the engine, or could not hold the values."""
        view, label = self.view, self.task.name or "the tensor"
        if view.is_meta and not writing:
            raise InputError(f"{label} is still on the meta device")
        plain = type(view) is torch.Tensor and view.device.type in ("cpu", "cuda")
        if not view.numel() or not (plain or isinstance(view, FakeTensor)):
            return
        span = 1
        for stride, size in sorted(zip(view.stride(), view.shape, strict=True)):
            if writing and size > 1 and stride < span:
                raise InputError(f"{label}: its elements overlap in memory; clone it first")
            span += stride * (size - 1)
        needed = (view.storage_offset() + span) * view.dtype.itemsize
        if not plain or view.untyped_storage().nbytes() < needed:
            raise InputError(f"{label}: has no memory; it is fake, or its storage has been freed")

    def staged_on(self, device: torch.device | str) -> "LocalSlice":
        """The same task, with fresh memory that the engine can reach in place."""
        staged = LocalSlice(
            self.task, torch.empty(self.view.shape, dtype=self.view.dtype, device=device)
        )
        staged.check_memory(writing=True)
        return staged

    def slabs(self, divisible: bool = True) -> Iterator["LocalSlice"]:
        if self.task.part or not divisible:
            yield self
            return
        plan, whole = self.task.plan, self.task.box
        for box in slabs(whole, _SLAB):
            yield LocalSlice(plan.stored(box), self.view[_index_within(box, whole)])


def scales_shard(plan: _core.Plan, part: int, view: torch.Tensor | None) -> LocalSlice:
    """Scales are held whole. `view` is None for a tensor that a framework shards."""
    task = plan.tasks(plan.box(""))[part]
    dtypes = [f"torch.{LONG_NAMES[task.dtype]}", *(["torch.float8_e8m0fnu"] * (task.dtype == "u8"))]
    if view is None or str(view.dtype) not in dtypes or list(view.shape) != task.shape:
        raise InputError(f"{task.name}: scales must be a plain {task.dtype} tensor")
    return LocalSlice(task, view)


def _index_within(box: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(b - start, e - start) for (b, e), (start, _) in zip(box, whole, strict=True))


def _gpu_of(device: torch.device) -> _core.Gpu:
    """ROCm's PyTorch calls its GPUs "cuda" too."""
    return _core.Gpu(device.index, torch.version.hip is not None)


def _refuse_capture(shards: Sequence[LocalSlice]) -> None:
    """A graph would replay copies from freed host memory. The engine never sees these copies."""
    for device in {shard.view.device for shard in shards if shard.view.is_cuda}:
        with torch.cuda.device(device):
            if torch.cuda.is_current_stream_capturing():
                raise DeviceError(f"{device}: this work cannot be captured in a graph")


def _by_gpu(shards: Sequence[LocalSlice]) -> tuple[dict[torch.device, list[int]], list[str]]:
    """Each usable GPU with the indices of the shards on it, and what is wrong with the others."""
    found: dict[torch.device, list[int]] = {}
    for index, shard in enumerate(shards):
        if shard.view.is_cuda:
            found.setdefault(shard.view.device, []).append(index)
    problems = []
    for device in list(found):
        try:
            with torch.cuda.device(device):
                engine().check_gpu(_gpu_of(device))
        except DeviceError as error:
            problems.append(str(error))
            del found[device]
    return found, problems


def _allow_on_cpu(causes: Sequence[str], strict: bool = False) -> None:
    if not causes:
        return
    cause = causes[0] + (f" (and {len(causes) - 1} more)" if causes[1:] else "")
    if strict:
        raise DeviceError(f"{cause}, and strict_device rules out the CPU")
    warnings.warn(f"{cause}, so the CPU does that work", stacklevel=4)


def _on_stream(
    method: Callable[..., Result], shards: Sequence[LocalSlice], gpu: torch.device
) -> Result:
    """Calls the engine for contiguous shards on one GPU, in the order of its current stream."""
    with torch.cuda.device(gpu):
        stream = torch.cuda.current_stream(gpu).cuda_stream
        return method(
            [p.task for p in shards], [p.view.data_ptr() for p in shards], _gpu_of(gpu), stream
        )


def fill(shards: Sequence[LocalSlice], generator: Generator, strict_device: bool) -> None:
    if strict_device and generator is not engine():
        raise InputError("strict_device: a server's weights pass through the CPU; drop one of them")
    for shard in shards:
        shard.check_memory(writing=True)
    _refuse_capture(shards)
    gpus, causes = _by_gpu(shards if generator is engine() else [])
    causes += filter(None, (shards[i].task.why_not_on_gpu for held in gpus.values() for i in held))
    _allow_on_cpu(causes, strict_device)
    left = dict(enumerate(shards))
    for gpu, indices in gpus.items():
        direct = [left.pop(index) for index in indices if shards[index].in_place("cuda")]
        _on_stream(engine().fill_gpu, direct, gpu)
    direct = [left.pop(index) for index in list(left) if shards[index].in_place("cpu")]
    generator.fill([shard.task for shard in direct], [shard.view.data_ptr() for shard in direct])
    for shard in shards:
        torch.autograd.graph.increment_version(shard.view)
    for shard in left.values():
        device = shard.view.device if shard.view.device in gpus else "cpu"
        for slab in shard.slabs(divisible=not shard.task.needs_preparing):
            staged = slab.staged_on(device)
            memory = staged.view
            if memory.is_cuda:
                _on_stream(engine().fill_gpu, [staged], memory.device)
            else:
                generator.fill([slab.task], [memory.data_ptr()])
            slab.view.copy_(memory)


def _share_of(shard: LocalSlice, on_gpu: bool) -> int:
    if shard.in_place("cpu"):
        return engine().hash_memory(shard.task, shard.view.data_ptr())[1]
    share = 0
    for slab in shard.slabs():
        staged = slab.staged_on(shard.view.device if on_gpu else "cpu")
        memory = staged.view.copy_(slab.view)
        if on_gpu:
            share ^= _on_stream(engine().hash_gpu, [staged], memory.device)[0][1]
        else:
            share ^= engine().hash_memory(slab.task, memory.data_ptr())[1]
    return share


def shares_of(shards: Sequence[LocalSlice]) -> list[int]:
    """From the bytes that are really there, hashed on their own device."""
    for shard in shards:
        shard.check_memory(writing=False)
    _refuse_capture(shards)
    gpus, problems = _by_gpu(shards)
    _allow_on_cpu(problems)
    shares: dict[int, int] = {}
    for gpu, indices in gpus.items():
        direct = [index for index in indices if shards[index].in_place("cuda")]
        hashed = _on_stream(engine().hash_gpu, [shards[index] for index in direct], gpu)
        shares.update(zip(direct, (share for _, share in hashed), strict=True))
    return [
        shares[index] if index in shares else _share_of(shard, shard.view.device in gpus)
        for index, shard in enumerate(shards)
    ]


def strided_share(task: _core.Task, where: _core.IndexMap, view: torch.Tensor) -> int:
    """The share of a map's sources in a task's tensor. Its targets count from the view's start."""
    axes = sorted(where.axes, key=lambda axis: -axis[1])
    sizes, steps, strides = ([axis[k] for axis in axes] for k in range(3))
    elements = view.as_strided(sizes, strides, view.storage_offset() + where.target)
    whole = [(0, size) for size in sizes]
    share = 0
    for box in slabs(whole, _SLAB):
        slab = elements[_index_within(box, whole)].resolve_neg().contiguous().cpu()
        start = where.source + sum(first * n for (first, _), n in zip(box, steps, strict=True))
        place = _core.IndexMap(start, 0, list(zip(slab.shape, steps, steps, strict=True)))
        share ^= engine().hash_strided(task, place, slab.data_ptr())
    return share


def is_copy(memory: torch.Tensor, copy: torch.Tensor) -> bool:
    """Whether a flat copy, perhaps in a wider dtype, has the memory's values."""
    pairs = zip(memory.split(_SLAB), copy.split(_SLAB), strict=True)
    return all(torch.equal(ours, theirs.to(ours)) for ours, theirs in pairs)

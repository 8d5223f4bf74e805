"""Writing and hashing tensors' memory, on any device and with any strides."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch._subclasses.fake_tensor import FakeTensor

from sameseed import _core
from sameseed._engine import Source, engine
from sameseed._plans import Box, sizes_of, slabs
from sameseed.errors import DeviceError, InputError

# What cannot be reached in place goes through host memory this many elements at a time.
_SLAB = 1 << 22


@dataclass(frozen=True)
class Part:
    """A task, and the view that holds or will hold its bytes."""

    task: _core.Task
    view: torch.Tensor

    def in_place(self, device: str) -> bool:
        plain = type(self.view) is torch.Tensor and not self.view.is_neg()
        return plain and self.view.device.type == device and self.view.is_contiguous()

    def check_memory(self, writing: bool) -> None:
        """Refuses what would crash the engine, or could not hold the values."""
        view, label = self.view, self.task.name or "the tensor"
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

    def slabs(self, divisible: bool = True) -> Iterator["Part"]:
        if self.task.is_scales or not divisible:
            yield self
            return
        plan, whole = self.task.plan, self.task.box
        for box in slabs(whole, _SLAB):
            yield Part(plan.tasks(box)[0], self.view[_index_within(box, whole)])


def _index_within(box: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(b - start, e - start) for (b, e), (start, _) in zip(box, whole, strict=True))


def _can_generate_on(device: torch.device) -> bool:
    if device.type != "cuda" or not _core.has_cuda():
        return False
    try:
        with torch.cuda.device(device):
            engine().check_cuda(device.index)
    except DeviceError as error:
        warnings.warn(f"{error}; the weights come from the CPU instead", stacklevel=4)
        return False
    return True


def _fill_cuda(part: Part) -> None:
    stream = torch.cuda.current_stream(part.view.device).cuda_stream
    with torch.cuda.device(part.view.device):
        engine().fill_cuda(part.task, part.view.device.index, part.view.data_ptr(), stream)


def fill(parts: Sequence[Part], source: Source) -> None:
    for part in parts:
        part.check_memory(writing=True)
    direct = [part for part in parts if part.in_place("cpu")]
    source.fill([part.task for part in direct], [part.view.data_ptr() for part in direct])
    devices = {part.view.device for part in parts} if source is engine() else set()
    gpus = set(filter(_can_generate_on, devices))
    for part in parts:
        torch.autograd.graph.increment_version(part.view)
        if part.in_place("cpu"):
            continue
        on_gpu = part.view.device in gpus
        if on_gpu and part.in_place("cuda"):
            _fill_cuda(part)
            continue
        plan = part.task.plan
        # Each slab of these would pay for the whole tensor again.
        for slab in part.slabs(divisible=not (plan.scaling or plan.init.startswith("orthogonal"))):
            device = part.view.device if on_gpu else "cpu"
            staged = torch.empty(sizes_of(slab.task.box), dtype=part.view.dtype, device=device)
            Part(slab.task, staged).check_memory(writing=True)
            if on_gpu:
                _fill_cuda(Part(slab.task, staged))
            else:
                source.fill([slab.task], [staged.data_ptr()])
            slab.view.copy_(staged)


def share_of(part: Part) -> int:
    """From the bytes that are really there."""
    part.check_memory(writing=False)
    share = 0
    for slab in part.slabs(divisible=not part.in_place("cpu")):
        staged = slab.view.cpu().resolve_neg().contiguous()
        share ^= engine().hash_memory(slab.task, staged.data_ptr())[1]
    return share

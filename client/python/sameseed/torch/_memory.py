"""Writing and hashing tensors' memory, on any device and with any strides."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensor

from sameseed import _core
from sameseed._engine import Source, engine
from sameseed._plans import Box, slabs
from sameseed.errors import DeviceError, InputError

# What cannot be reached in place is staged this many elements at a time.
_SLAB = 1 << 22

Result = TypeVar("Result")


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

    def staged_on(self, device: torch.device | str) -> "Part":
        """The same task, with fresh memory that the engine can reach in place."""
        staged = Part(self.task, torch.empty(self.view.shape, dtype=self.view.dtype, device=device))
        staged.check_memory(writing=True)
        return staged

    def slabs(self, divisible: bool = True) -> Iterator["Part"]:
        if self.task.is_scales or not divisible:
            yield self
            return
        plan, whole = self.task.plan, self.task.box
        for box in slabs(whole, _SLAB):
            yield Part(plan.tasks(box)[0], self.view[_index_within(box, whole)])


def _index_within(box: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(b - start, e - start) for (b, e), (start, _) in zip(box, whole, strict=True))


def _by_gpu(parts: Sequence[Part]) -> tuple[dict[torch.device, list[int]], list[str]]:
    """Each usable GPU with the indices of the parts on it, and what is wrong with the others."""
    found: dict[torch.device, list[int]] = {}
    for index, part in enumerate(parts):
        if part.view.is_cuda:
            found.setdefault(part.view.device, []).append(index)
    problems = []
    for device in list(found):
        try:
            with torch.cuda.device(device):
                engine().check_cuda(device.index)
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


def _on_stream(method: Callable[..., Result], parts: Sequence[Part], gpu: torch.device) -> Result:
    """Calls the engine for contiguous parts on one GPU, in the order of its current stream."""
    with torch.cuda.device(gpu):
        stream = torch.cuda.current_stream(gpu).cuda_stream
        return method(
            [p.task for p in parts], [p.view.data_ptr() for p in parts], gpu.index, stream
        )


def fill(parts: Sequence[Part], source: Source, strict_device: bool) -> None:
    if strict_device and source is not engine():
        raise InputError("strict_device: a server's weights pass through the CPU; drop one of them")
    for part in parts:
        part.check_memory(writing=True)
    gpus, causes = _by_gpu(parts if source is engine() else [])
    causes += filter(None, (parts[i].task.why_not_on_gpu for held in gpus.values() for i in held))
    _allow_on_cpu(causes, strict_device)
    left = dict(enumerate(parts))
    for gpu, indices in gpus.items():
        direct = [left.pop(index) for index in indices if parts[index].in_place("cuda")]
        _on_stream(engine().fill_cuda, direct, gpu)
    direct = [left.pop(index) for index in list(left) if parts[index].in_place("cpu")]
    source.fill([part.task for part in direct], [part.view.data_ptr() for part in direct])
    for part in parts:
        torch.autograd.graph.increment_version(part.view)
    for part in left.values():
        plan, device = part.task.plan, part.view.device if part.view.device in gpus else "cpu"
        # Each slab of these would pay for the whole tensor again.
        for slab in part.slabs(divisible=not (plan.scaling or plan.init.startswith("orthogonal"))):
            staged = slab.staged_on(device)
            memory = staged.view
            if memory.is_cuda:
                _on_stream(engine().fill_cuda, [staged], memory.device)
            else:
                source.fill([slab.task], [memory.data_ptr()])
            slab.view.copy_(memory)


def _share_of(part: Part, on_gpu: bool) -> int:
    if part.in_place("cpu"):
        return engine().hash_memory(part.task, part.view.data_ptr())[1]
    share = 0
    for slab in part.slabs():
        staged = slab.staged_on(part.view.device if on_gpu else "cpu")
        memory = staged.view.copy_(slab.view)
        if on_gpu:
            share ^= _on_stream(engine().hash_cuda, [staged], memory.device)[0][1]
        else:
            share ^= engine().hash_memory(slab.task, memory.data_ptr())[1]
    return share


def shares_of(parts: Sequence[Part]) -> list[int]:
    """From the bytes that are really there, hashed on their own device."""
    for part in parts:
        part.check_memory(writing=False)
    gpus, problems = _by_gpu(parts)
    _allow_on_cpu(problems)
    shares: dict[int, int] = {}
    for gpu, indices in gpus.items():
        direct = [index for index in indices if parts[index].in_place("cuda")]
        hashed = _on_stream(engine().hash_cuda, [parts[index] for index in direct], gpu)
        shares.update(zip(direct, (share for _, share in hashed), strict=True))
    return [
        shares[index] if index in shares else _share_of(part, part.view.device in gpus)
        for index, part in enumerate(parts)
    ]

"""Writing and hashing tensors' memory, on any device and with any strides."""

import warnings
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensor

from sameseed import _core
from sameseed._engine import Source, engine
from sameseed._plans import Box, sizes_of, slabs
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

    def slabs(self, divisible: bool = True) -> Iterator["Part"]:
        if self.task.is_scales or not divisible:
            yield self
            return
        plan, whole = self.task.plan, self.task.box
        for box in slabs(whole, _SLAB):
            yield Part(plan.tasks(box)[0], self.view[_index_within(box, whole)])


def _index_within(box: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(b - start, e - start) for (b, e), (start, _) in zip(box, whole, strict=True))


def _by_gpu(parts: Sequence[Part], strict: bool = False) -> dict[torch.device, list[int]]:
    """Each usable GPU, and the indices of the parts on it. Says what is left to the CPU."""
    found: dict[torch.device, list[int]] = {}
    for index, part in enumerate(parts):
        if part.view.is_cuda:
            found.setdefault(part.view.device, []).append(index)
    causes: list[str] = []
    for device, indices in list(found.items()):
        try:
            with torch.cuda.device(device):
                engine().check_cuda(device.index)
            causes += filter(None, (parts[index].task.why_not_on_gpu for index in indices))
        except DeviceError as error:
            causes.append(str(error))
            del found[device]
    if causes:
        cause = causes[0] + (f" (and {len(causes) - 1} more)" if causes[1:] else "")
        if strict:
            raise DeviceError(f"{cause}, and strict_device rules out the CPU")
        warnings.warn(f"{cause}, so the CPU does that work", stacklevel=4)
    return found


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
    gpus = _by_gpu(parts, strict_device) if source is engine() else {}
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
            memory = torch.empty(sizes_of(slab.task.box), dtype=part.view.dtype, device=device)
            staged = Part(slab.task, memory)
            staged.check_memory(writing=True)
            if memory.is_cuda:
                _on_stream(engine().fill_cuda, [staged], memory.device)
            else:
                source.fill([slab.task], [memory.data_ptr()])
            slab.view.copy_(memory)


def _share_by_slabs(part: Part, on_gpu: bool) -> int:
    share = 0
    for slab in part.slabs(divisible=not part.in_place("cpu")):
        staged = (slab.view if on_gpu else slab.view.cpu()).resolve_neg().contiguous()
        if on_gpu:
            share ^= _on_stream(engine().hash_cuda, [Part(slab.task, staged)], staged.device)[0][1]
        else:
            share ^= engine().hash_memory(slab.task, staged.data_ptr())[1]
    return share


def shares_of(parts: Sequence[Part], regenerate: Set[int]) -> list[tuple[int, int | None]]:
    """Each part's share from the bytes that are really there and, if its index is in `regenerate`,
    the share that it should have. Both are worked out on the part's own device."""
    for part in parts:
        part.check_memory(writing=False)
    actual: dict[int, tuple[int, int]] = {}
    expected: dict[int, tuple[int, int]] = {}
    gpus = _by_gpu(parts)
    for gpu, indices in gpus.items():
        direct = [index for index in indices if parts[index].in_place("cuda")]
        hashed = _on_stream(engine().hash_cuda, [parts[index] for index in direct], gpu)
        actual.update(zip(direct, hashed, strict=True))
        wanted = [index for index in indices if index in regenerate]
        with torch.cuda.device(gpu):
            made = engine().checksums_cuda([parts[index].task for index in wanted], gpu.index)
        expected.update(zip(wanted, made, strict=True))
    wanted = sorted(regenerate - expected.keys())
    made = engine().checksums([parts[index].task for index in wanted])
    expected.update(zip(wanted, made, strict=True))
    return [
        (
            actual[index][1]
            if index in actual
            else _share_by_slabs(part, part.view.device in gpus),
            expected[index][1] if index in expected else None,
        )
        for index, part in enumerate(parts)
    ]

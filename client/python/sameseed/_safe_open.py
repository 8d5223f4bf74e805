"""safe_open: a model's stored tensors, made on demand, behind safetensors' own interface."""

import contextlib
import math
import operator
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from sameseed import _core
from sameseed._arrays import numpy_dtype
from sameseed._commands import verify
from sameseed._engine import engine
from sameseed._generators import generator_for
from sameseed._layout import LayoutLike
from sameseed._manifest import ManifestLike, check_made, open_weights
from sameseed._plans import LONG_NAMES, STORED_NAMES, Box, sizes_of
from sameseed._server import ServerLike
from sameseed.errors import InputError, MismatchError

LOCK, LAYOUT, BUFFERS = "sameseed.lock", "sameseed.layout", "sameseed.buffers"
_FRAMEWORKS = {"pt": "pt", "torch": "pt", "pytorch": "pt", "np": "np", "numpy": "np"}


def _require_untrained(folder: Path, server: ServerLike | None) -> None:
    """A folder's lock says nothing of weights that were saved there later."""
    if not (folder / LOCK).exists():
        raise InputError(f"{folder}: is a folder that has no {LOCK}")
    if pickled := next(folder.glob("pytorch_model*.bin"), None):
        raise MismatchError(f"{pickled}: holds weights that the folder's lock does not describe")
    if any(folder.glob("*.safetensors")):
        verdict = verify(folder, folder / LOCK, server=server)
        if not verdict:
            raise MismatchError(
                f"{folder}: holds weights other than its lock's, so load those files themselves\n"
                f"{verdict}"
            )


def _as_locked(task: _core.Task) -> _core.Task:
    """A layout that only renames a tensor leaves its bytes those that the lock records."""
    plan = task.plan
    if plan.scaled or len(plan.operands) != 1 or len(maps := plan.operand_maps[0]) != 1:
        return task
    own = plan.operands[0]
    is_in_order = maps[0].size == math.prod(plan.shape) and all(a[1] == a[2] for a in maps[0].axes)
    is_same = is_in_order and (own.shape, own.dtype, own.scaled) == (plan.shape, plan.dtype, False)
    return own.stored(task.box) if is_same else task


class TensorSlice:
    """One stored tensor. Indexing it makes only the box round the elements that are asked for."""

    def __init__(self, file: "safe_open", task: _core.Task) -> None:
        self._file, self._task = file, task

    def get_shape(self) -> list[int]:
        return self._task.shape

    def get_dtype(self) -> str:
        """As safetensors names it, such as "BF16"."""
        return STORED_NAMES[self._task.dtype]

    def _chosen(self, index: Any) -> list[range | int]:
        items, shape = list(index) if isinstance(index, tuple) else [index], self._task.shape
        at = next((n for n, item in enumerate(items) if item is Ellipsis), len(items))
        items[at : at + 1] = [slice(None)] * (len(shape) - len(items) + (at < len(items)))
        try:
            chosen = [
                range(size)[item if isinstance(item, slice) else operator.index(item)]
                for item, size in zip(items, shape, strict=True)
            ]
        except (TypeError, ValueError, IndexError):
            chosen = [range(0, 0, -1)]
        if any(isinstance(each, range) and each.step < 0 for each in chosen):
            raise InputError(
                f"{self._task.name}: {index!r} is not one number or rising slice for each axis of "
                f"the shape {shape}"
            )
        return chosen

    def __getitem__(self, index: Any) -> Any:
        chosen = self._chosen(index)
        ranges = [each if isinstance(each, range) else range(each, each + 1) for each in chosen]
        sizes = [len(each) for each in chosen if isinstance(each, range)]
        if not all(ranges):
            return self._file._empty(self._task.dtype, sizes)
        task = self._task.covering([(each[0], each[-1] + 1) for each in ranges])
        made = self._file._empty(task.dtype, sizes_of(task.box))
        self._file._fill(task, made)
        if sizes_of(task.box) != tuple(map(len, ranges)):
            starts = (begin for begin, _ in task.box)
            pairs = zip(ranges, starts, strict=True)
            made = made[tuple(slice(r.start - b, r.stop - b, r.step) for r, b in pairs)]
            made = made.copy() if isinstance(made, np.ndarray) else made.contiguous()
        return made.reshape(sizes)

    def _fill(self, box: Box, tensor: Any) -> bool:
        """Makes a box that is not empty in a caller's tensor, unless that would cut a block."""
        task = self._task.covering(box)
        if fits := task.box == list(box):
            self._file._fill(task, tensor)
        return fits


class safe_open:
    """Stands in for `safetensors.safe_open`, with no weight files. Use it on one thread at a time.

    >>> with sameseed.safe_open("model.lock", framework="pt") as file:
    ...     rows = file.get_slice("embed.weight")[0:128, :]

    A tensor that is made whole is checked against the lock, if that records it.

    Args:
        filename: A checkpoint folder, with or without its weights; or a manifest or a lock.
        framework: "pt" for PyTorch, or "np" for NumPy.
        device: Where PyTorch's tensors are made.
        seed: Replaces the manifest's or the lock's.
        layout: How the tensors are stored. By default, a folder's own.
        server: Where to generate, if not in this process.

    Attributes:
        elements_made: How many stored elements it has generated.

    Raises:
        MismatchError: If a folder holds weights other than those of its lock.
    """

    def __init__(
        self,
        filename: ManifestLike,
        framework: str = "pt",
        device: Any = "cpu",
        *,
        seed: int | None = None,
        layout: LayoutLike | None = None,
        server: ServerLike | None = None,
    ) -> None:
        if (kind := _FRAMEWORKS.get(framework)) is None or (kind == "np" and device != "cpu"):
            raise InputError(f"framework: must be 'pt', or 'np' on the CPU, not {framework!r}")
        self._is_torch, self._device, self._server = kind == "pt", device, server
        self._buffers_file: Path | None = None
        if isinstance(filename, str | os.PathLike) and (folder := Path(filename)).is_dir():
            _require_untrained(folder, server)
            files = (folder / BUFFERS, folder / "model-buffers.safetensors")
            self._buffers_file = next(filter(Path.exists, files), None)
            layout = layout or next(filter(Path.exists, [folder / LAYOUT]), None)
            filename = folder / LOCK
        self._traced = getattr(filename, "buffers", {})
        self._weights = open_weights(filename, {"seed": seed, "layout": layout})
        self._tasks = {task.name: task for task in self._weights.tasks()}
        self._computed = self._weights.computed()
        self._resources = contextlib.ExitStack()
        self._generator = self._resources.enter_context(generator_for(server))
        self.elements_made = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def keys(self) -> list[str]:
        """In order. Tied tensors have only their first name, as in a file."""
        return sorted([*self._tasks, *self._computed])

    def offset_keys(self) -> list[str]:
        """The same as `keys`, since there is no file to give another order."""
        return self.keys()

    def metadata(self) -> dict[str, str]:
        return {"format": "pt"}

    def get_tensor(self, name: str) -> Any:
        return self._buffer(name) if name in self._computed else self.get_slice(name)[...]

    def get_slice(self, name: str) -> Any:
        """It has `get_shape`, `get_dtype` and indexing."""
        if name in self._computed:
            return _Held(self._buffer(name), self._computed[name].dtype)
        if name not in self._tasks:
            raise InputError(f"the model stores no tensor {name!r}")
        return TensorSlice(self, self._tasks[name])

    def _buffer(self, name: str) -> Any:
        if (value := self._traced.get(self._computed[name].manifest_name)) is None:
            if self._buffers_file is None:
                raise InputError(
                    f"{name}: is a buffer that the model computes, and only a checkpoint folder "
                    "or a trace's own result has its values"
                )
            import safetensors

            kind = "pt" if self._is_torch else "np"
            with safetensors.safe_open(self._buffers_file, kind) as file:
                value = file.get_tensor(name)
        return value.to(self._device, copy=True) if self._is_torch else np.array(value)

    def _empty(self, dtype: str, sizes: Any) -> Any:
        if not self._is_torch:
            return np.empty(sizes, numpy_dtype(dtype))
        import torch

        return torch.empty(sizes, dtype=getattr(torch, LONG_NAMES[dtype]), device=self._device)

    def _fill(self, task: _core.Task, out: Any) -> None:
        task = _as_locked(task)
        is_recorded = self._weights.is_recorded(task)
        if self._is_torch:
            from sameseed.torch._memory import LocalSlice, fill, shares_of

            fill(shards := [LocalSlice(task, out)], self._generator, strict_device=False)
            crc = shares_of(shards)[0] if is_recorded else None
        else:
            self._generator.fill([task], [out.ctypes.data])
            crc = engine().hash_memory(task, out.ctypes.data)[0] if is_recorded else None
        check_made(self._weights, [task], [crc], self._server)
        self.elements_made += math.prod(sizes_of(task.box))


class _Held:
    """A computed buffer, as a TensorSlice."""

    def __init__(self, values: Any, dtype: str) -> None:
        self._values, self._dtype = values, dtype

    def get_shape(self) -> list[int]:
        return list(self._values.shape)

    def get_dtype(self) -> str:
        return STORED_NAMES.get(self._dtype, self._dtype.upper())

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

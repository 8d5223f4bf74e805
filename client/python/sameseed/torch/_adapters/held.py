"""What an adapter says of one tensor: its name, and which of its elements are in what memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import nn

from sameseed._plans import Box

Boxes: TypeAlias = Iterable[tuple[Box, torch.Tensor]]
Modules: TypeAlias = Sequence[tuple[str, nn.Module]]


@dataclass(frozen=True)
class Held:
    """Views are made only when they are asked for, since a tensor that has any cannot be swapped.

    Attributes:
        module: Whose tensor it is, under `key`.
        tensor: The framework's object, which has the right dtype but perhaps no elements.
        shape: Of the whole tensor.
        place: Equal for tensors that are tied.
        boxes: Each box of the whole tensor that this rank holds, and a view of its memory.
        adapter: The framework that shards it, if any.
        copies: Views of that memory, each with a copy that the framework may overwrite it from.
        may_repeat: Whether several of this rank's pipeline stages may each have their own copy.
        unwritable: Why init_ must not fill it, if it must not.
    """

    name: str
    module: nn.Module
    key: str
    tensor: torch.Tensor
    shape: Sequence[int]
    place: object
    boxes: Callable[[], Boxes]
    adapter: str = ""
    copies: Callable[[], Iterable[tuple[torch.Tensor, torch.Tensor]]] = tuple
    may_repeat: bool = False
    unwritable: str = ""


def _boxes_in(shape: Sequence[int], begin: int, end: int) -> Iterator[Box]:
    if begin >= end:
        return
    if not shape:
        yield []
        return
    row = math.prod(shape[1:])
    first, last = -(-begin // row), end // row
    if first > last:
        within = _boxes_in(shape[1:], begin % row, end % row)
        yield from ([(last, first), *box] for box in within)
        return
    yield from ([(first - 1, first), *b] for b in _boxes_in(shape[1:], begin % row or row, row))
    if first < last:
        yield [(first, last), *((0, size) for size in shape[1:])]
    yield from ([(last, last + 1), *box] for box in _boxes_in(shape[1:], 0, end % row))


def flat_boxes(shape: Sequence[int], begin: int, flat: torch.Tensor) -> Boxes:
    """For memory that holds a tensor's elements from `begin` on, and then any padding."""
    if not math.prod(shape):
        yield [(0, size) for size in shape], flat.detach()[:0].view(*shape)
    start = 0
    for box in _boxes_in(shape, begin, min(begin + len(flat), math.prod(shape))):
        sizes = [end - first for first, end in box]
        yield box, flat.detach()[start : (start := start + math.prod(sizes))].view(sizes)


def whole_copy(
    tensor: torch.Tensor, master: torch.Tensor
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """The `copies` of a tensor whose master has all of its elements."""
    yield tensor.detach().view(-1), master.detach().view(-1)

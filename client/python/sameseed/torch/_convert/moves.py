"""A layout's expressions as trees. The functions that build them keep them short."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Named:
    shape: Shape
    name: str


@dataclass(frozen=True)
class Full:
    shape: Shape
    value: float | None  # None until something is written there.


@dataclass(frozen=True)
class Move:
    """`how` is the shape for reshape and expand, the axes for permute, and ranges for slice."""

    operation: str
    how: tuple[Any, ...]


@dataclass(frozen=True)
class Moved:
    shape: Shape
    inner: "Node"
    move: Move


@dataclass(frozen=True)
class Cat:
    shape: Shape
    axis: int
    items: "tuple[Node, ...]"


Node: TypeAlias = Named | Full | Moved | Cat


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def along(shape: Sequence[int], axis: int, taken: range) -> Move:
    return Move("slice", replaced([range(size) for size in shape], axis, taken))


def reshaped(node: Node, shape: Sequence[int]) -> Node:
    return moved(node, Move("reshape", tuple(shape)))


def taken(node: Node, axis: int, indices: range) -> Node:
    return moved(node, along(node.shape, axis, indices))


def _shape_after(shape: Shape, move: Move) -> Shape:
    if move.operation == "permute":
        return tuple(shape[axis] for axis in move.how)
    return tuple(map(len, move.how)) if move.operation == "slice" else move.how


def _only_reshapes(before: Shape, after: Shape, move: Move) -> bool:
    if move.operation != "permute":
        return math.prod(before) == math.prod(after)
    order = [axis for axis in move.how if before[axis] > 1]
    return order == sorted(order)


def moved(node: Node, move: Move) -> Node:
    shape = _shape_after(node.shape, move)
    if isinstance(node, Full):
        return Full(shape, node.value)
    if _only_reshapes(node.shape, shape, move):
        if isinstance(node, Moved) and node.move.operation == "reshape":
            node = node.inner
        return node if shape == node.shape else Moved(shape, node, Move("reshape", shape))
    if isinstance(node, Moved) and node.move.operation == move.operation == "permute":
        return moved(node.inner, Move("permute", tuple(node.move.how[axis] for axis in move.how)))
    if isinstance(node, Moved) and node.move.operation == move.operation == "slice":
        pairs = zip(node.move.how, move.how, strict=True)
        return moved(
            node.inner, Move("slice", tuple(a[b.start : b.stop : b.step] for a, b in pairs))
        )
    if isinstance(node, Cat) and move.operation == "slice":
        wanted, start, items = move.how[node.axis], 0, []
        for item in node.items:
            end = start + item.shape[node.axis]
            own = wanted[len(range(wanted.start, start, wanted.step)) :]
            own = range(own.start - start, min(own.stop, end) - start, own.step) or range(0)
            items.append(moved(item, Move("slice", replaced(move.how, node.axis, own))))
            start = end
        return joined(node.axis, items)
    return Moved(shape, node, move)


def joined(axis: int, items: Sequence[Node]) -> Node:
    flat = [
        each
        for item in items
        for each in (item.items if isinstance(item, Cat) and item.axis == axis else [item])
        if each.shape[axis]
    ]
    if len(flat) < 2:
        return (flat or items)[0]
    return Cat(
        replaced(flat[0].shape, axis, sum(each.shape[axis] for each in flat)), axis, tuple(flat)
    )


def _with_slice(node: Node, axis: int, place: range, value: Node) -> Node:
    size, count, step = node.shape[axis], len(place), place.step
    if step == 1 or count == 1:
        before, after = range(place[0]), range(place[-1] + 1, size)
        return joined(axis, [taken(node, axis, before), value, taken(node, axis, after)])
    if count * step > size:
        node = _with_slice(node, axis, place[:-1], taken(value, axis, range(count - 1)))
        return _with_slice(node, axis, place[-1:], taken(value, axis, range(count - 1, count)))
    # Holding as rows of one step each, the elements around the place have it as one column.
    first = min(place.start // step * step, size - count * step)
    around = taken(node, axis, range(first, first + count * step))
    rows = reshaped(around, replaced(node.shape, axis, count, step))
    column = reshaped(value, replaced(node.shape, axis, count, 1))
    rows = _with_slice(rows, axis + 1, range(place.start - first, place.start - first + 1), column)
    return _with_slice(node, axis, range(first, first + count * step), reshaped(rows, around.shape))


def written(node: Node, view: Sequence[Move], value: Node) -> Node:
    """With `value` in the view that these moves make of it, which repeats no element."""
    if not view or not math.prod(value.shape):
        return node if view else value
    move, *rest = view
    partial = [a for a, r in enumerate(move.how) if isinstance(r, range) and len(r) < node.shape[a]]
    if partial:
        axis, place = partial[0], move.how[partial[0]]
        others = Move("slice", replaced(move.how, axis, range(len(place))))
        inner = written(taken(node, axis, place), [others, *rest], value)
        return _with_slice(node, axis, place, inner)
    inner = written(moved(node, move), rest, value)
    if move.operation == "permute":
        return moved(inner, Move("permute", tuple(map(move.how.index, range(len(move.how))))))
    return reshaped(inner, node.shape)


def leaves(node: Node) -> list[Named | Full]:
    if isinstance(node, Cat):
        return [leaf for item in node.items for leaf in leaves(item)]
    return leaves(node.inner) if isinstance(node, Moved) else [node]

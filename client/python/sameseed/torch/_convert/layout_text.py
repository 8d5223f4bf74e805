"""Writing a traced layout, with layers and experts folded into ranges."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sameseed import _core
from sameseed.torch._convert.moves import Cat, Full, Moved, Named, Node, leaves, replaced, reshaped

# Stands on both sides of each number that may follow a range. Text that has been quoted has none.
_MARK = "\0"

Row = tuple[list[int], list[int]]  # The numbers in an entry's name, and those in its lines.


def _marked(name: str) -> str:
    parts = name.split(".")
    return ".".join(f"\0{p}\0" if re.fullmatch(r"0|[1-9][0-9]{0,8}", p) else p for p in parts)


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_][\w./-]*", name, re.ASCII))


def _name_text(name: str) -> str:
    if _is_plain(name):
        return _marked(name)
    return _core.quote('"' + re.sub(r'(["\\])', r"\\\1", name) + '"')[1:-1]


def _slice_text(ranges: Sequence[range], shape: Sequence[int]) -> str:
    items = [
        ":"
        if len(r) == size
        else "0:0"
        if not r
        else f"\0{r[0]}\0:\0{r[-1] + 1}\0" + (f":{r.step}" if r.step > 1 and len(r) > 1 else "")
        for r, size in zip(ranges, shape, strict=True)
    ]
    while items[-1] == ":":
        items.pop()
    return ", ".join(items)


def _operands(items: Sequence[Node]) -> Iterator[str]:
    """Neighbours that differ only by a rising number in their one name become a range."""
    texts = [_text(item).split(_MARK) for item in items]
    first = 0
    while first < len(texts):
        text, (leaf, *others) = texts[first], leaves(items[first])
        numbers = (
            _name_text(leaf.name).count(_MARK) if isinstance(leaf, Named) and not others else 0
        )
        count = 1
        for at in range(1, numbers, 2):
            start = int(text[at])
            while texts[first + count : first + count + 1] == [
                [*replaced(text, at, str(start + count))]
            ]:
                count += 1
            if count > 1:
                span = f"{{{start}..{start + count - 1}}}"
                text = [*text[: at - 1], text[at - 1] + span + text[at + 1], *text[at + 2 :]]
                break
        yield _MARK.join(text)
        first += count


def _text(node: Node) -> str:
    """As it stands between YAML's double quotes."""
    if isinstance(node, Named):
        return _name_text(node.name)
    if isinstance(node, Full):
        return (
            f"full({', '.join(map(str, (0 if node.value is None else node.value, *node.shape)))})"
        )
    if isinstance(node, Cat):
        function, items = "cat", node.items
        if all(
            isinstance(item, Moved)
            and item.move.operation == "reshape"
            and item.shape[node.axis] == 1
            for item in items
        ):
            function, items = (
                "stack",
                tuple(reshaped(item, replaced(item.shape, node.axis)) for item in items),
            )
        return f"{function}({node.axis}, {', '.join(_operands(items))})"
    operation, how = node.move.operation, node.move.how
    arguments = (
        _slice_text(how, node.inner.shape) if operation == "slice" else ", ".join(map(str, how))
    )
    return f"{_text(node.inner)} | {operation}({arguments})"


def _formula(values: Sequence[int], indices: dict[str, Sequence[int]]) -> str | None:
    """The values as a constant, or as a multiple of one index plus a constant."""
    if len(set(values)) == 1:
        return str(values[0])
    for letter, index in indices.items():
        low, high = index.index(min(index)), index.index(max(index))
        factor = (values[high] - values[low]) // (index[high] - index[low])
        term = values[low] - factor * index[low]
        if all(
            value == factor * number + term for value, number in zip(values, index, strict=True)
        ):
            product = letter if factor == 1 else f"{factor} * {letter}"
            return (
                "{" + product + (f" {'+' if term > 0 else '-'} {abs(term)}" if term else "") + "}"
            )
    return None


def _folded(rows: list[Row]) -> Iterator[tuple[list[str], list[str]]]:
    """What to write for the numbers of entries that are otherwise alike, in few entries."""
    in_names = list(zip(*(row[0] for row in rows), strict=True))
    varying = [at for at, column in enumerate(in_names) if len(set(column)) > 1]
    indices: dict[str, Sequence[int]] = {
        letter: in_names[at] for letter, at in zip("ijk", varying, strict=False)
    }
    formulas = [_formula(column, indices) for column in zip(*(row[1] for row in rows), strict=True)]
    if None not in formulas and math.prod(max(c) - min(c) + 1 for c in in_names) == len(rows):
        spans = [f"{{{min(c)}..{max(c)}}}" if len(set(c)) > 1 else str(c[0]) for c in in_names]
        yield spans, [formula or "" for formula in formulas]
        return
    groups = defaultdict(list)
    for row in rows:
        groups[row[0][varying[0]]].append(row)
    for group in groups.values():
        yield from _folded(group)


class Placed(NamedTuple):
    """One tensor of a layout. Without a dtype or a scaling, it has that of its operands."""

    node: Node
    dtype: str | None = None
    scaling: str | None = None
    amax_of: Node | None = None


def layout_text(tensors: Mapping[str, Placed]) -> str:
    alike: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Row]] = defaultdict(list)
    for name, (node, dtype, scaling, amax_of) in tensors.items():
        lines = f'    from: "{_text(node)}"\n    shape: {list(node.shape)}\n'
        key = (_marked(name) if _is_plain(name) else _core.quote(name)[1:-1]).split(_MARK)
        lines += f"    dtype: {dtype}\n" if dtype else ""
        lines += f'    scaling: "{scaling}"\n' if scaling else ""
        lines += f'    amax_of: "{_text(amax_of)}"\n' if amax_of else ""
        body = lines.split(_MARK)
        alike[tuple(key[::2]), tuple(body[::2])].append(
            ([*map(int, key[1::2])], [*map(int, body[1::2])])
        )

    def filled(texts: Sequence[str], numbers: Sequence[str]) -> str:
        return "".join(a + b for a, b in zip(texts, (*numbers, ""), strict=True))

    entries = [
        f'  "{filled(name_texts, spans)}":\n{filled(body_texts, numbers)}'
        for (name_texts, body_texts), rows in alike.items()
        for spans, numbers in _folded(rows)
    ]
    return "".join(["layout: 1\n", "tensors:\n" if entries else "tensors: {}\n", *entries])

"""Laying out a traced manifest, with layers folded into ranges."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sameseed import _core
from sameseed.errors import TraceError

# A tensor's keys in a manifest, with their values.
Entry: TypeAlias = dict[str, Any]

# A tensor's name split at its dots, and the text of its entry.
_Block: TypeAlias = tuple[tuple[str, ...], str]


def scalar(text: str) -> str:
    """Text as YAML, in quotes only where it needs them."""
    plain = re.fullmatch(r"[A-Za-z0-9_][\w.{}()\[\]=,+*/ -]*", text, re.ASCII)
    return (
        text if plain and not text.endswith(" ") and text.lower() != "null" else _core.quote(text)
    )


def check_name(name: str) -> None:
    if re.search(r"\{[\d. -]*\.\.[\d. -]*\}", name):
        raise TraceError(f"{name}: a manifest cannot hold this name, which reads as a range")


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{scalar(str(k))}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return _core.quote(value)
    if isinstance(value, Sequence | np.ndarray):
        return f"[{', '.join(map(_flow, value))}]"
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _lines(name: str, entry: Entry) -> Iterator[str]:
    for key, value in entry.items():
        if key == "parts" and isinstance(value, list):
            yield from ["parts:", *(f"  - {_flow(part)}" for part in value)] if value else []
        elif key != "stream_name" or value != name:
            yield f"{key}: {scalar(value) if isinstance(value, str) else _flow(value)}"


def _fold_at(entries: list[_Block], position: int) -> list[_Block]:
    """Joins entries that are alike but for consecutive numbers at one place in their names."""
    groups: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for index, (parts, body) in enumerate(entries):
        if position < len(parts) and re.fullmatch(r"0|[1-9][0-9]{0,8}", parts[position]):
            groups[parts[:position], parts[position + 1 :], body].append(
                (int(parts[position]), index)
            )
    folded: dict[int, _Block] = dict(enumerate(entries))
    for members in groups.values():
        runs: list[list[tuple[int, int]]] = []
        for number, index in sorted(members):
            if not runs or runs[-1][-1][0] != number - 1:
                runs.append([])
            runs[-1].append((number, index))
        for (first, index), *rest in runs:
            if rest:
                parts, body = entries[index]
                span = f"{{{first}..{rest[-1][0]}}}"
                folded[index] = ((*parts[:position], span, *parts[position + 1 :]), body)
            for _, other in rest:
                del folded[other]
    return list(folded.values())


def manifest_text(header: list[str], tensors: Mapping[str, Entry]) -> str:
    entries = [
        (tuple(name.split(".")), "".join(f"    {line}\n" for line in _lines(name, entry)))
        for name, entry in tensors.items()
    ]
    for position in reversed(range(max((len(parts) for parts, _ in entries), default=0))):
        entries = _fold_at(entries, position)
    body = "".join(f"  {scalar('.'.join(parts))}:\n{lines}" for parts, lines in entries)
    return "\n".join([*header, "tensors:" if entries else "tensors: {}", body])

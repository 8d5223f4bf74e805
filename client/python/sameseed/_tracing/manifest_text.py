"""Laying out a traced manifest, with layers folded into ranges."""

import re
from collections import defaultdict

from sameseed import _core
from sameseed.errors import TraceError

# A tensor's name split at its dots, and the lines of its entry.
Entry = tuple[tuple[str, ...], str]


def scalar(text: str) -> str:
    """Text as YAML, in quotes only where it needs them."""
    plain = re.fullmatch(r"[A-Za-z0-9_][\w.{}()\[\]=,+*/ -]*", text, re.ASCII)
    return (
        text if plain and not text.endswith(" ") and text.lower() != "null" else _core.quote(text)
    )


def check_name(name: str) -> None:
    if re.search(r"\{[\d. -]*\.\.[\d. -]*\}", name):
        raise TraceError(f"{name}: a manifest cannot hold this name, which reads as a range")


def _fold_at(entries: list[Entry], position: int) -> list[Entry]:
    """Joins entries that are alike but for consecutive numbers at one place in their names."""
    groups: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for index, (parts, body) in enumerate(entries):
        if position < len(parts) and re.fullmatch(r"0|[1-9][0-9]{0,8}", parts[position]):
            groups[parts[:position], parts[position + 1 :], body].append(
                (int(parts[position]), index)
            )
    folded: dict[int, Entry] = dict(enumerate(entries))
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


def manifest_text(header: list[str], tensors: dict[str, list[str]]) -> str:
    """`tensors` maps each name to the lines of its entry."""
    entries = [
        (tuple(name.split(".")), "".join(f"    {line}\n" for line in lines))
        for name, lines in tensors.items()
    ]
    for position in reversed(range(max((len(parts) for parts, _ in entries), default=0))):
        entries = _fold_at(entries, position)
    body = "".join(f"  {scalar('.'.join(parts))}:\n{lines}" for parts, lines in entries)
    return "\n".join([*header, "tensors:" if entries else "tensors: {}", body])

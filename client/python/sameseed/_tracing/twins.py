"""Finds tensors that hold the same random values: copies, and draws that follow equal seeds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from sameseed._core import IndexMap
from sameseed._tracing.formula import Draw, Patch, Unknown, describe, is_mirrored
from sameseed._tracing.patches import on_sources, on_targets, share_sources


class _Sharing:
    """Draws are the same if `identify` says so."""

    def __init__(self, identify: Callable[[Draw], Hashable], complaint: str) -> None:
        self._identify, self._complaint = identify, complaint
        self._seen: dict[Hashable, list[tuple[str, object, IndexMap]]] = defaultdict(list)

    def twin_of(
        self, name: str, shape: Sequence[int], patches: list[Patch]
    ) -> str | Unknown | None:
        """The first tensor that has these draws at these places, unless any has them elsewhere."""
        draws = [(p.map, p.formula) for p in patches if isinstance(p.formula, Draw)]
        one = len({self._identify(draw) for _, draw in draws}) == 1
        pattern = {
            (
                self._identify(draw),
                None if one and where == on_targets(where) else where,
                draw.roundings,
                is_mirrored(draw),
                tuple(shape) if draw.family == "orthogonal" else None,
            )
            for where, draw in draws
        }
        for where, draw in draws:
            sources, seen = on_sources(where), self._seen[self._identify(draw)]
            if sources.size < where.size:
                return Unknown(self._complaint.format("other parts of itself"))
            for other, other_pattern, theirs in seen:
                if share_sources(sources, theirs):
                    if other != name and other_pattern == pattern:
                        return other
                    return Unknown(
                        self._complaint.format(other if other != name else "other parts of itself")
                    )
            seen.append((name, pattern, sources))
        return None


class Twins:
    def __init__(self) -> None:
        self._copies = _Sharing(
            lambda draw: draw.number, "it repeats, negates or rearranges the random values of {}"
        )
        self._reseeded = _Sharing(
            lambda draw: (draw.first_alike, describe(draw), is_mirrored(draw)),
            "equal seeds make it repeat the random values of {}, but not at the same places",
        )
        self._streams: dict[str, str] = {}

    def stream_of(self, name: str, shape: Sequence[int], draws: list[Patch]) -> str | Unknown:
        """The name whose stream this tensor must draw from. Ask once for each, in order."""
        twin = self._copies.twin_of(name, shape, draws) or self._reseeded.twin_of(
            name, shape, draws
        )
        if isinstance(twin, Unknown):
            return twin
        self._streams[name] = name if twin is None else self._streams.get(twin, twin)
        return self._streams[name]

"""A tensor's fields in a manifest, and how they are written."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sameseed import _core
from sameseed._tracing.formula import Piece
from sameseed._tracing.manifest_text import scalar
from sameseed._tracing.pieces import row_major


@dataclass(frozen=True)
class Part:
    """`any_shape` says that its values do not depend on the shape that it is seen in."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    init: str | None
    then: tuple[str, ...] = ()
    any_shape: bool = True

    def fields(self, whole: Sequence[int]) -> dict[str, Any]:
        subscript = self._subscript(whole) if self.any_shape else None
        strided = {"start": self.start, "shape": self.shape, "strides": self.strides}
        place: dict[str, Any] = strided if subscript is None else {"slice": subscript}
        return place | {k: v for k, v in (("init", self.init), ("then", self.then)) if v}

    def _subscript(self, whole: Sequence[int]) -> str | None:
        axes = sorted((step, n) for step, n in zip(self.strides, self.shape, strict=True) if n > 1)
        items = []
        for size, unit in reversed(list(zip(whole, row_major(whole), strict=True))):
            begin = self.start // unit % size
            if not axes or axes[0][0] >= unit * size:
                items.append(f"{begin}" if size > 1 else ":")
                continue
            (step, rest), count = divmod(axes[0][0], unit), axes.pop(0)[1]
            if rest or not step:
                return None
            if begin + (count - 1) * step >= size:  # It runs on along the next axis.
                if size % step or begin >= step or count % (size // step):
                    return None
                axes.insert(0, (unit * size, count // (size // step)))
                count = size // step
            end = begin + (count - 1) * step + 1
            text = f"{begin or ''}:{end if end + step <= size else ''}"
            items.append(text + (f":{step}" if step > 1 else ""))
        while len(items) > 1 and items[0] == ":":
            del items[0]
        return None if axes else ", ".join(reversed(items))


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{scalar(str(k))}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, str):
        return _core.quote(value)
    if isinstance(value, Sequence | np.ndarray):
        return f"[{', '.join(map(_flow, value))}]"
    return json.dumps(value) if isinstance(value, bool) else str(value)


@dataclass
class Description:
    """`draws` are the pieces whose words it uses, as they lie in the tensor that draws them."""

    fields: dict[str, Any]
    draws: list[Piece] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        init: str,
        then: Sequence[str] = (),
        parts: Sequence[Part] = (),
        shape: Sequence[int] = (),
    ) -> "Description":
        stages = {"then": then, "parts": [part.fields(shape) for part in parts]}
        return cls({"init": init} | {key: value for key, value in stages.items() if value})

    def entry(self, name: str, shape: Sequence[int], dtype: str, stream: str) -> list[str]:
        """The lines that stand under the tensor's name."""
        lines = [f"shape: {list(shape)}"]
        for key, value in self.fields.items():
            if key == "parts" and isinstance(value, list):
                lines += ["parts:", *(f"  - {_flow(part)}" for part in value)] if value else []
            else:
                lines.append(f"{key}: {scalar(value) if isinstance(value, str) else _flow(value)}")
        return [*lines, f"dtype: {dtype}", *[f"stream_name: {scalar(stream)}"] * (stream != name)]

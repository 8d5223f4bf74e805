"""A tensor's fields in a manifest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sameseed._tracing.formula import Patch
from sameseed._tracing.manifest_text import Entry
from sameseed._tracing.patches import row_major

_FIXED = re.compile(r"\s*(zeros|ones|constant|literal|eye|dirac)")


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


@dataclass
class Description:
    """`draws` are the patches whose words it uses, as they lie in the tensor that draws them."""

    fields: dict[str, Any]
    draws: list[Patch] = field(default_factory=list)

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

    def entry(self, shape: Sequence[int], dtype: str, stream: str) -> Entry:
        """`stream` is the name whose random numbers the tensor takes, if it takes any."""
        streamed = {"stream_name": stream} if _is_random(self.fields) else {}
        return {"shape": list(shape), **self.fields, "dtype": dtype, **streamed}


def _is_random(fields: object) -> bool:
    """Overrides come through here before the manifest's parser has checked their form."""
    if not isinstance(fields, Mapping):
        return False
    norm, parts = fields.get("norm"), fields.get("parts")
    return (
        ("init" in fields and not _FIXED.match(str(fields["init"])))
        or (isinstance(norm, Mapping) and _is_random(norm.get("of")))
        or (isinstance(parts, Sequence) and any(map(_is_random, parts)))
    )

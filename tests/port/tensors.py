"""Format 1 from a request to its stored tensors, written from docs/format.md alone.

Requests are taken to be valid: this port checks the bits, and leaves out the format's refusals.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

import boxes
import checksums
import dtypes
import scaling
from values import values


@dataclass(frozen=True)
class Request:
    seed: int
    stream: int
    offset: int
    dtype: str
    scaling: str
    shape: tuple[int, ...]
    box: tuple[range, ...]
    zero_rows: tuple[int, ...]
    initializer: str | None
    steps: tuple[str, ...]
    parts: tuple[dict, ...] = ()
    norm: dict | None = None
    normalize: dict | None = None


@dataclass(frozen=True)
class Part:
    """The stored elements of one box of a tensor, and the box within it that the request owns."""

    elements: np.ndarray
    shape: tuple[int, ...]
    box: tuple[range, ...]
    owned: tuple[range, ...]

    def crc64(self):
        return checksums.crc64(self.elements.tobytes())

    def share(self):
        owned = boxes.indices(self.shape, self.owned)
        places = np.searchsorted(boxes.indices(self.shape, self.box), owned)
        return checksums.share(self.elements[places], owned, math.prod(self.shape))


def generate(request):
    """Return the part of the values, and then that of the scales if there are any."""
    dtype, shape, box = request.dtype, request.shape, request.box
    if request.scaling == "none":
        plain = values(request, boxes.indices(shape, box))
        return [Part(dtypes.encode(dtype, plain), shape, box, box)]
    groups = scaling.Groups(request.scaling, shape)
    greatest = dtypes.NARROW[dtype].greatest
    scaled, scales = scaling.scale(groups, shape, box, greatest, functools.partial(values, request))
    return [
        Part(dtypes.encode(dtype, scaled), shape, box, box),
        Part(dtypes.encode("f32", scales), groups.shape, groups.touched(box), groups.owned(box)),
    ]

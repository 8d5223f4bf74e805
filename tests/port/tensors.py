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
import scale_rules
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


def _values_part(dtype, elements, shape, box):
    codes = dtypes.encode(dtype, elements)
    if count := {"f4_e2m1fn": 2, "i4": 8}.get(dtype):
        codes = functools.reduce(np.bitwise_or, (codes[k::count] << 4 * k for k in range(count)))
        shape = (*shape[:-1], shape[-1] // count)
        box = (*box[:-1], range(box[-1].start // count, box[-1].stop // count))
    return Part(codes, shape, box, box)


def _scales_part(dtype, scales, groups, box):
    return Part(dtypes.encode(dtype, scales), groups.shape, groups.touched(box), groups.owned(box))


def generate(request):
    """Return the part of the values, and then those of any scales and any global scale."""
    dtype, shape, box = request.dtype, request.shape, request.box
    values_at = functools.partial(values, request)
    if request.scaling == "none":
        return [_values_part(dtype, values_at(boxes.indices(shape, box)), shape, box)]
    whole, last = None, []
    if request.scaling.startswith("nvfp4"):
        amax = scaling.amax_of(values_at(boxes.indices(shape, boxes.whole(shape))))
        whole = scale_rules.global_scale(request.scaling, amax)
        last = [_scales_part("f32", np.array([whole]), scaling.Groups("dynamic", shape), box)]
    groups = scaling.Groups(request.scaling, shape)
    greatest = 7.5 if dtype == "i4" else dtypes.NARROW[dtype].greatest
    scales_dtype, rule = scale_rules.rule(request.scaling, greatest, whole)
    scaled, scales = scaling.scale(groups, shape, box, rule, values_at)
    return [
        _values_part(dtype, scaled, shape, box),
        _scales_part(scales_dtype, scales, groups, box),
        *last,
    ]

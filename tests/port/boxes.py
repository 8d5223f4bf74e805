"""Slices of a tensor. A box is a tuple with one range for each axis."""

import numpy as np


def whole(shape):
    return tuple(range(size) for size in shape)


def indices(shape, box):
    """Return the index in the whole tensor of each element of the box, in row-major order."""
    flat = np.zeros(1, np.int64)
    for size, span in zip(shape, box, strict=True):
        flat = (flat[:, None] * size + np.arange(span.start, span.stop)).ravel()
    return flat

"""L2 norms, from sums of squares in Python's exact integers."""

import math
from fractions import Fraction

import numpy as np


def norms(values, axes):
    """Return the f64 norms of an f32 tensor along some axes, which are kept with size 1."""
    scaled = np.frompyfunc(int, 1, 1)(np.ldexp(values.astype(np.float64), 149))
    sums = np.sum(scaled * scaled, axis=tuple(axes), keepdims=True)
    return np.vectorize(lambda total: math.sqrt(Fraction(total, 2**298)), [np.float64])(sums)


def normalized(values, axes, to=1.0):
    divisors = norms(values, axes)
    with np.errstate(invalid="ignore"):
        return np.where(divisors == 0, values, (values / divisors * to).astype(np.float32))

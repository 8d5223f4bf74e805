"""The IEEE 754 operations that the format needs and NumPy lacks."""

import math
from fractions import Fraction

import numpy as np

f32 = np.float32
f64 = np.float64


def fma32(a, b, c):
    """Return a * b + c with one rounding, elementwise, for finite f32 operands."""
    product = np.asarray(a, f64) * np.asarray(b, f64)  # 48 bits, so exact.
    addend = np.asarray(c, f64)
    total = product + addend
    # Knuth's two-sum recovers what the addition lost.
    part = total - product
    error = (product - (total - part)) + (addend - part)
    # Rounding to odd keeps an inexact sum off the f32 ties, so the second rounding is harmless.
    even = (np.asarray(total).view(np.uint64) & np.uint64(1)) == 0
    neighbour = np.nextafter(total, np.copysign(np.inf, error))
    return np.where(even & (error != 0), neighbour, total).astype(f32)


def fma64(a, b, c):
    """Return a * b + c with one rounding, for finite f64 scalars."""
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    # Fractions have no signed zero. The product is exact here, so the plain sum has the right sign.
    return float(exact) if exact else float(a) * b + c


def clamp(value, low, high):
    return np.where(value < low, low, np.where(value > high, high, value))


def up(x):
    """Return the least f32 that is x or more."""
    with np.errstate(over="ignore"):
        nearest = f32(x)
    if float(nearest) < x and nearest != -math.inf:
        return np.nextafter(nearest, f32(math.inf))
    return nearest


def down(x):
    """Return the greatest f32 that is x or less."""
    return -up(-x)

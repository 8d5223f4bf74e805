"""From words to the f32 values of the three distributions."""

import functools
import math
import re
from pathlib import Path

import numpy as np

from arithmetic import clamp, down, f32, fma32, up
from functions import cdf

FORMAT_DIR = Path(__file__).resolve().parents[2] / "core" / "format"


@functools.cache
def _quantile_table():
    lines = (FORMAT_DIR / "quantile_table.inc").read_text().splitlines()
    rows = [re.findall(r"0x\w+", line) for line in lines if line.startswith("0x")]
    return np.array([[int(bits, 16) for bits in row] for row in rows], np.uint32).view(f32)


def _tail_quantile(p):
    d = 0x3F000000 - p.view(np.uint32)
    coefficients = _quantile_table()[d >> 23]
    x = ((d & 0x7FFFFF) | 0x3F800000).view(f32) - f32(1)
    q = coefficients[:, 7]
    for k in range(6, -1, -1):
        q = fma32(q, x, coefficients[:, k])
    return q


def _nearer_tail(words):
    """Return whether each word is in the lower half, and the probability of its nearer tail."""
    lower = words < 1 << 31
    t = np.where(lower, words, ~words)
    return lower, fma32(t.astype(f32), 1 / (1 << 32), 1 / (1 << 33))


def uniform(words, low=0.0, high=1.0):
    low, high = float(low), float(high)
    if low == high:
        return np.full(words.shape, low, f32)
    top = down(high)
    if float(top) == high:
        top = np.nextafter(top, f32(-math.inf))
    unit = (words >> 8).astype(f32) / f32(1 << 24)
    return clamp(fma32(unit, f32(high - low), f32(low)), up(low), top)


def normal(words, mean=0.0, std=1.0):
    mean, std = float(mean), float(std)
    if std == 0:
        return np.full(words.shape, mean, f32)
    lower, near = _nearer_tail(words)
    q = _tail_quantile(near)
    return fma32(np.where(lower, -q, q), f32(std), f32(mean))


def truncated_normal(words, mean=0.0, std=1.0, low=None, high=None):
    mean, std = float(mean), float(std)
    if std == 0:
        return np.full(words.shape, mean, f32)
    if low is None and high is None:
        low, high = mean - 2 * std, mean + 2 * std
    low = -math.inf if low is None else float(low)
    high = math.inf if high is None else float(high)

    a = (low - mean) / std
    b = (high - mean) / std
    mass = f32(cdf(-a) - cdf(-b) if a > 0 else cdf(b) - cdf(a))

    lower, near = _nearer_tail(words)
    far = f32(1) - near
    left = fma32(np.where(lower, near, far), mass, f32(cdf(a)))
    right = fma32(np.where(lower, far, near), mass, f32(cdf(-b)))
    q = _tail_quantile(np.minimum(np.minimum(left, right), f32(0.5)))
    z = np.where(left < right, -q, q)
    return clamp(fma32(z, f32(std), f32(mean)), up(low), down(high))


def trunc_normal(words, mean=0.0, std=1.0, low=-2.0, high=2.0):
    return truncated_normal(words, mean, std, low, high)


BY_NAME = {draw.__name__: draw for draw in (uniform, normal, truncated_normal, trunc_normal)}

"""CRC-64/XZ, and a slice's share of a whole tensor's."""

import functools

import numpy as np

POLYNOMIAL = 0xC96C5795D7870F42
ALL_ONES = (1 << 64) - 1
# Polynomials are reflected: the top bit is the coefficient of x^0.
ONE = 1 << 63
X_TO_THE_8 = ONE >> 8


def _times_x(a):
    return (a >> 1) ^ (POLYNOMIAL if a & 1 else 0)


def _multiply(a, b):
    product = 0
    for power in range(64):
        if a & (ONE >> power):
            product ^= b
        b = _times_x(b)
    return product


BYTE_TABLE = [_multiply(X_TO_THE_8, byte) for byte in range(256)]


@functools.cache
def _zeros_factor(count):
    """Return x^(8 * count), by which that many zero bytes multiply a raw CRC."""
    if count == 0:
        return ONE
    half = _zeros_factor(count // 2)
    square = _multiply(half, half)
    return _multiply(square, X_TO_THE_8) if count % 2 else square


def _append_zeros(state, count):
    return _multiply(state, _zeros_factor(count))


def _append(state, data):
    for byte in data:
        state = BYTE_TABLE[(state ^ byte) & 0xFF] ^ (state >> 8)
    return state


def crc64(data):
    return _append(ALL_ONES, data) ^ ALL_ONES


def share(elements, indices, count):
    """Return the share of the stored elements at rising indices in a tensor of `count` elements."""
    if indices.size == 0:
        return 0
    width = elements.itemsize
    breaks = np.flatnonzero(np.diff(indices) != 1) + 1
    state = done = 0
    for run, at in zip(np.split(elements, breaks), np.split(indices, breaks), strict=True):
        state = _append(_append_zeros(state, (int(at[0]) - done) * width), run.tobytes())
        done = int(at[-1]) + 1
    state = _append_zeros(state, (count - done) * width)
    if indices[0] == 0:
        state ^= _append_zeros(ALL_ONES, count * width) ^ ALL_ONES
    return state

"""The orthogonal initializer's QR, in the format's order of operations."""

import math

import numpy as np

from arithmetic import clamp, f32, f64, fma32


def _sum_of_squares(vector):
    # A loop, because NumPy's sum is pairwise and Python's is compensated from 3.12 on.
    total = 0.0
    for x in vector.tolist():
        total += x * x
    return total


def _reflect(v, tau, columns):
    s = np.zeros(columns.shape[1], f32)
    for v_i, row in zip(v, columns, strict=True):
        s = fma32(v_i, row, s)
    return fma32(-(s * tau), v[:, None], columns)


def orthogonal(normals, gain=1.0):
    """Return the Q of an f32 matrix of standard normal values, times the gain."""
    m, n = normals.shape
    if m < n:
        return orthogonal(normals.T, gain).T
    gain = f32(float(gain))
    a = normals.copy()
    reflectors = []
    factors = np.empty(n, f32)
    for j in range(n):
        alpha = float(a[j, j])
        norm = math.sqrt(_sum_of_squares(a[j:, j]))
        divisor = 1.0 if norm == 0 else alpha - norm if alpha < 0 else alpha + norm
        v = (a[j:, j].astype(f64) / divisor).astype(f32)
        v[0] = 1
        tau = f32(2 / _sum_of_squares(v))
        reflectors.append((v, tau))
        factors[j] = gain if alpha < 0 else -gain
        a[j:, j + 1 :] = _reflect(v, tau, a[j:, j + 1 :])

    q = np.eye(m, n, dtype=f32)
    for j in reversed(range(n)):
        q[j:, j:] = _reflect(*reflectors[j], q[j:, j:])
    return clamp(q, f32(-1), f32(1)) * factors + f32(0)

"""The format's own exp, expm1, log and normal CDF, on f64 scalars."""

import math

from arithmetic import fma64

LN2 = float.fromhex("0x1.62e42fefa39efp-1")
LN2_REST = float.fromhex("0x1.abc9e3b39803fp-56")
SQRT_HALF = float.fromhex("0x1.6a09e667f3bcdp-1")
PEAK_DENSITY = float.fromhex("0x1.9884533d43651p-2")


def _power_of_two(k):
    return float(1 << k) if k >= 0 else 1 / (1 << -k)


def _reduce(x):
    """Return (k, e) such that exp(x) is about 2^k * (1 + e)."""
    k = round(x / LN2)
    r = fma64(-k, LN2_REST, fma64(-k, LN2, x))
    s = 1 / math.factorial(14)
    for n in range(13, 1, -1):
        s = fma64(s, r, 1 / math.factorial(n))
    return k, fma64(r * r, s, r)


def exp(x):
    if math.isnan(x):
        return x
    if x > 710:
        return math.inf
    if x < -746:
        return 0.0
    k, e = _reduce(x)
    h = int(k / 2)
    return (1 + e) * _power_of_two(h) * _power_of_two(k - h)


def expm1(x):
    if x == 0:
        return x
    if not -40 <= x <= 40:
        return exp(x) - 1
    k, e = _reduce(x)
    return fma64(_power_of_two(k), e, _power_of_two(k) - 1)


def log(x):
    if x == 0:
        return -math.inf
    if not x > 0:
        return math.nan
    if x == math.inf:
        return x
    m, k = math.frexp(x)  # Only splits the bits, so it is the same everywhere.
    if m < SQRT_HALF:
        m, k = 2 * m, k - 1
    f = m - 1
    s = f / (m + 1)
    q = s * s
    p = 2 / 23
    for n in range(21, 2, -2):
        p = fma64(p, q, 2 / n)
    return fma64(k, LN2, fma64(k, LN2_REST, fma64(-s, fma64(-q, p, f), f)))


def cdf(x):
    if x > 0:
        return 1 - cdf(-x)
    if x < -15:
        return 0.0
    t = -x
    q = t * t
    density = exp(-0.5 * q) * PEAK_DENSITY
    if t < 2:
        s = 1.0
        for n in range(61, 2, -2):
            s = fma64(s, q / n, 1)
        return 0.5 - density * (t * s)
    f = t
    for n in range(100, 0, -1):
        f = t + n / f
    return density / f

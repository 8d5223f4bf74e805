#!/usr/bin/env python3
"""Fits format 1's quantile table and prints core/format/quantile_table.inc.

The committed table is the format; this script records where it came from. It works in
60-digit arithmetic (mpmath), so it prints the same table on every machine.
"""

import struct

import mpmath as mp

ROWS = 109
DEGREE = 7
NODES = 48


def to_f32(value: mp.mpf) -> mp.mpf:
    with mp.workprec(24):
        return +value


def tail_quantile(row: int, x: mp.mpf) -> mp.mpf:
    """The z >= 0 whose upper tail holds 2^-(row + 1) * (1 - x / 2)."""
    return mp.sqrt(2) * mp.erfinv(1 - mp.ldexp(1 - x / 2, -row))


def fit_row(row: int) -> list[mp.mpf]:
    """Least squares on Chebyshev nodes, rounding one coefficient to f32 at a time.

    Each row starts at its exact quantile and is pinned to end where the next row starts,
    which keeps the whole function monotonic.
    """
    xs = [(1 - mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)]
    points = [(x, tail_quantile(row, x), 1) for x in xs]
    points.append((mp.mpf(1), to_f32(tail_quantile(row + 1, mp.mpf(0))), 100))
    fixed = [to_f32(tail_quantile(row, mp.mpf(0)))]
    while len(fixed) <= DEGREE:
        powers = range(len(fixed), DEGREE + 1)
        basis = mp.matrix([[weight * x**k for k in powers] for x, _, weight in points])
        rest = mp.matrix([weight * (z - mp.polyval(fixed[::-1], x)) for x, z, weight in points])
        fixed.append(to_f32(mp.lu_solve(basis.T * basis, basis.T * rest)[0]))
    return fixed


def main() -> None:
    mp.mp.dps = 60
    print("// Format 1's quantile table: one row a line, c0 to c7, as the bits of f32 values.")
    print("// Written by scripts/fit_quantile_table.py. Any change here is a new format.")
    for row in range(ROWS):
        words = (struct.pack(">f", float(c)).hex() for c in fit_row(row))
        print(" ".join(f"0x{word}," for word in words))


if __name__ == "__main__":
    main()

"""From values to the bytes of each dtype."""

from dataclasses import dataclass

import numpy as np

INTEGER = {"u32": "<u4", "i64": "<i8", "i32": "<i4", "u8": "u1", "bool": "u1"}
WIDE = {"f32": "<f4", "f64": "<f8"}


@dataclass(frozen=True)
class Narrow:
    exponent_bits: int
    mantissa_bits: int
    bias: int
    greatest: float
    signed_zero: bool = True

    def _magnitudes(self):
        """Return what each code without a sign stands for, in rising order."""
        codes = np.arange(1 << (self.exponent_bits + self.mantissa_bits))
        one = 1 << self.mantissa_bits
        exponent, mantissa = np.divmod(codes, one)
        significand = np.where(exponent > 0, one + mantissa, mantissa).astype(np.float64)
        power = np.maximum(exponent, 1) - self.bias - self.mantissa_bits
        magnitudes = np.ldexp(significand, power)
        return magnitudes[magnitudes <= self.greatest]

    def nearest(self, magnitude):
        return np.float32(self._magnitudes()[self.encode(np.array([magnitude]))[0]])

    def encode(self, values):
        held = self._magnitudes()
        midpoints = (held[:-1] + held[1:]) / 2
        magnitude = np.abs(values).astype(np.float64)
        # The two searches differ only on a tie. Past the last midpoint both saturate.
        below = np.searchsorted(midpoints, magnitude, side="left")
        above = np.searchsorted(midpoints, magnitude, side="right")
        codes = np.where(below % 2 == 0, below, above)
        negative = np.signbit(values) & (self.signed_zero | (codes != 0))
        sign_bit = self.exponent_bits + self.mantissa_bits
        return (codes | (negative.astype(np.int64) << sign_bit)).astype(f"<u{sign_bit // 8 + 1}")


NARROW = {
    "bf16": Narrow(8, 7, 127, float.fromhex("0x1.fep127")),
    "f16": Narrow(5, 10, 15, 65504),
    "f8_e4m3fn": Narrow(4, 3, 7, 448),
    "f8_e5m2": Narrow(5, 2, 15, 57344),
    "f8_e4m3fnuz": Narrow(4, 3, 8, 240, signed_zero=False),
    "f8_e5m2fnuz": Narrow(5, 2, 16, 57344, signed_zero=False),
    "f4_e2m1fn": Narrow(2, 1, 1, 6),
}


def encode(dtype, values):
    """Return an array whose bytes are the stored elements."""
    if dtype == "i4":
        return (np.clip(np.rint(values), -8, 7) + 8).astype("<u4")
    if dtype in NARROW:
        return NARROW[dtype].encode(values)
    return values.astype((WIDE | INTEGER)[dtype])

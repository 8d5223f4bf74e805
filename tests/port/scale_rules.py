"""From a group's amax and values to its stored scale and its scaled values."""

import math
from fractions import Fraction

import numpy as np

import dtypes
from arithmetic import f32

E4M3 = dtypes.NARROW["f8_e4m3fn"]
LEAST_NORMAL = f32(2.0**-126)


def _floor_log2(x):
    return math.frexp(x)[1] - 1 if x else -1000


def _ceil_log2(x):
    return _floor_log2(x) + (math.frexp(x)[0] > 0.5)


def _power(exponent):
    return f32(2.0**exponent)


def global_scale(scaling, amax):
    with np.errstate(all="ignore"):
        if scaling == "nvfp4":
            scale = amax / f32(2688)
            return scale if scale >= _power(-120) else f32(1)
        scale = f32(1) / max(amax, LEAST_NORMAL) * f32(2688)
        return scale if np.isfinite(scale) else f32(1)


def rule(scaling, greatest, whole):
    """Return the dtype of the scales, and a function of an amax and values."""
    top, limit = _floor_log2(greatest), f32(greatest)

    def dynamic(amax, values):
        factor = f32(greatest / max(float(amax), 1e-12))
        return f32(1) / factor, values * factor

    def ue8m0(amax, values):
        exponent = max(_ceil_log2(amax / limit), -126) if amax else 0
        return _power(exponent), values * _power(-exponent)

    def compressed(amax, values):
        scale = amax / limit or _power(-23)
        return scale, values / scale + f32(0)

    def mx(amax, values):
        exponent = max(_floor_log2(amax) - top, -127)
        return exponent + 127, values * _power(-max(exponent, -126))

    def mx_rceil(amax, values):
        exponent = max(_ceil_log2(amax / limit), -127)
        return exponent + 127, values * _power(-exponent if exponent > -127 else 0)

    def mx_compressed(amax, values):
        exponent = _floor_log2(amax)
        exponent += Fraction(float(amax)) >= Fraction(7, 4) * Fraction(2) ** exponent
        exponent = max(exponent - top, -127)
        return exponent + 127, values / _power(exponent) + f32(0)

    def nvfp4(amax, values):
        scale = max(E4M3.nearest(amax / limit / whole), _power(-6))
        return scale, values * (f32(1) / whole / scale)

    def nvfp4_compressed(amax, values):
        scale = E4M3.nearest(amax / limit * whole) or _power(-3)
        return scale, values / (scale / whole) + f32(0)

    def group(amax, values):
        narrow = dtypes.NARROW.get(kind)
        scale = narrow.nearest(amax / limit) if narrow else amax / limit
        scale = scale or _power(-narrow.mantissa_bits if narrow else -23)
        return scale, values / scale

    if scaling.startswith("group"):
        kind = scaling.partition(":")[2]
        return kind, group
    return {
        "dynamic": ("f32", dynamic),
        "ue8m0": ("f32", ue8m0),
        "compressed": ("f32", compressed),
        "mx": ("u8", mx),
        "mx:blocks": ("u8", mx),
        "mx:rceil": ("u8", mx_rceil),
        "mx:compressed": ("u8", mx_compressed),
        "nvfp4": ("f8_e4m3fn", nvfp4),
        "nvfp4:compressed": ("f8_e4m3fn", nvfp4_compressed),
    }[scaling.removesuffix(":row").removesuffix(":block")]

"""Resolves the initializers with fans to plain distributions."""

import math

SCALED_PRESETS = {"lecun": (1, "fan_in"), "he": (2, "fan_in"), "glorot": (1, "fan_avg")}
LAYOUT_KEYWORDS = ("batch_axis", "in_axis", "out_axis", "groups")
GAINS = {"relu": math.sqrt(2), "tanh": 5 / 3, "selu": 0.75, "linear": 1.0, "sigmoid": 1.0}


def _fans(shape, batch_axis=None, in_axis=None, out_axis=None, groups=1):
    """Return the fan of each mode."""

    def axes(given):
        listed = [given] if isinstance(given, int) else given or []
        return {axis % len(shape) for axis in listed}

    batch, ins, outs = axes(batch_axis), axes(in_axis), axes(out_axis)
    others = [axis for axis in range(len(shape)) if axis not in batch]

    def default(preferred, taken):
        if preferred not in taken:
            return {preferred}
        (only,) = set(others) - taken
        return {only}

    if out_axis is None:
        outs = default(others[0], ins)
    if in_axis is None:
        ins = default(others[1], outs)
    fan_in = float(math.prod(shape[axis] for axis in others if axis not in outs))
    fan_out = float(math.prod(shape[axis] for axis in others if axis not in ins) // groups)
    return {
        "fan_in": fan_in,
        "fan_out": fan_out,
        "fan_avg": (fan_in + fan_out) / 2,
        "fan_geo_avg": math.sqrt(fan_in * fan_out),
    }


def _xavier(fans, gain=1.0):
    return gain * math.sqrt(2 / (fans["fan_in"] + fans["fan_out"]))


def _kaiming(fans, a=0.0, mode="fan_in", nonlinearity="leaky_relu"):
    if nonlinearity == "leaky_relu":
        gain = math.sqrt(2 / (1 + float(a) * float(a)))
    else:
        gain = 1.0 if nonlinearity.startswith("conv") else GAINS[nonlinearity]
    return gain / math.sqrt(fans[mode])


def _variance_scaling(fans, scale=1.0, mode="fan_in", distribution="truncated_normal"):
    return math.sqrt(scale / fans[mode]), distribution


def resolve(shape, name, args, keywords):
    """Return the name and arguments of the distribution that an initializer stands for."""
    fans = _fans(shape, **{key: keywords[key] for key in LAYOUT_KEYWORDS if key in keywords})
    keywords = {key: value for key, value in keywords.items() if key not in LAYOUT_KEYWORDS}
    author, _, family = name.partition("_")
    if name == "variance_scaling":
        s, family = _variance_scaling(fans, *args, **keywords)
    elif author in SCALED_PRESETS:
        family = {"uniform": "uniform", "normal": "truncated_normal"}[family]
        s, _ = _variance_scaling(fans, *SCALED_PRESETS[author])
    else:
        s = {"xavier": _xavier, "kaiming": _kaiming}[author](fans, *args, **keywords)

    if s == 0:
        return "normal", (0.0, 0.0)
    bound = math.sqrt(3) * s
    parameters = {
        "uniform": (-bound, bound),
        "normal": (0.0, s),
        "truncated_normal": (0.0, s / 0.87962566103423978),
    }
    return family, parameters[family]

"""The values of a request's elements, before scaling and rounding."""

import math

import numpy as np

import distributions
import fans
import householder
import philox
from dtypes import INTEGER
from expressions import apply_steps, parse_call


def _flatten(nested):
    if not isinstance(nested, list):
        return [nested]
    return [number for item in nested for number in _flatten(item)]


def _cycle(numbers, dtype, indices):
    numbers = _flatten(numbers)
    if dtype in INTEGER:
        period = np.array(numbers, INTEGER[dtype])
    else:
        period = np.array([float(number) for number in numbers], np.float32)
    return period[indices % len(period)]


def _eye(shape, indices):
    row, column = np.unravel_index(indices, shape)
    return (row == column).astype(np.float32)


def _dirac(shape, indices, groups=1):
    out, channel, *kernel = np.unravel_index(indices, shape)
    hit = channel == out % (shape[0] // groups)
    for position, size in zip(kernel, shape[2:], strict=True):
        hit &= position == size // 2
    return hit.astype(np.float32)


def _initial_values(request, indices):
    name, args, keywords = parse_call(request.initializer)
    shape = request.shape

    def words(at):
        return philox.words(request.seed, request.stream, request.offset, at)

    match name:
        case "bits":
            return words(indices)
        case "zeros" | "ones":
            return _cycle(int(name == "ones"), request.dtype, indices)
        case "constant" | "literal":
            return _cycle([*args, *keywords.values()], request.dtype, indices)
        case "eye":
            return _eye(shape, indices)
        case "dirac":
            return _dirac(shape, indices, *args, **keywords)
        case "orthogonal":
            normals = distributions.normal(words(np.arange(math.prod(shape))))
            matrix = householder.orthogonal(normals.reshape(shape[0], -1), *args, **keywords)
            return matrix.ravel()[indices]
    if name not in distributions.BY_NAME:
        name, args = fans.resolve(shape, name, args, keywords)
        keywords = {}
    return distributions.BY_NAME[name](words(indices), *args, **keywords)


def values(request, indices):
    """Return the elements with the given row-major indices: f32, or exact integers."""
    if indices.size == 0:
        return np.zeros(0, np.float32)
    result = _initial_values(request, indices)
    zeroed = np.isin(indices // math.prod(request.shape[1:]), request.zero_rows)
    if request.steps:
        result[~zeroed] = apply_steps(request.steps, result[~zeroed])
    result[zeroed] = 0
    return result

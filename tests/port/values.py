"""The values of a request's elements, before scaling and rounding."""

import math
from dataclasses import replace

import numpy as np

import distributions
import fans
import householder
import philox
from dtypes import INTEGER
from expressions import apply_steps, parse_call
from norms import normalized, norms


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


def _initial_values(request, initializer, shape, indices, places=lambda own: own):
    """`indices` count within `shape`, and `places` turns them into those of the whole tensor."""
    name, args, keywords = parse_call(initializer)

    def words(at):
        return philox.words(request.seed, request.stream, request.offset, places(at))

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


def _whole(request):
    return values(request, np.arange(math.prod(request.shape))).reshape(request.shape)


def _norms(request, of, axes):
    other = replace(
        request,
        shape=tuple(of["shape"]),
        initializer=of["init"],
        steps=of.get("then", ()),
        parts=of.get("parts", ()),
        zero_rows=of.get("zero_rows", ()),
        normalize=of.get("normalize"),
        norm=None,
    )
    return norms(_whole(other), axes).astype(np.float32).ravel()


def _apply_part(request, part, indices, result):
    """Return which of the elements the part holds, having given them any initial values."""
    grids = np.indices(part["shape"]).reshape(len(part["shape"]), -1)
    places = part["start"] + np.array(part["strides"]) @ grids
    held = np.isin(indices, places)
    if "init" in part:
        order = np.argsort(places)
        own = order[np.searchsorted(places[order], indices[held])]
        result[held] = _initial_values(
            request, part["init"], part["shape"], own, places.__getitem__
        )
    return held


def values(request, indices):
    """Return the elements with the given row-major indices: f32, or exact integers."""
    if indices.size == 0:
        return np.zeros(0, np.float32)
    if request.normalize:
        plain = _whole(replace(request, normalize=None))
        return normalized(plain, **request.normalize).ravel()[indices]
    if request.norm:
        result = _norms(request, **request.norm)[indices]
    else:
        result = _initial_values(request, request.initializer, request.shape, indices)
    kept = ~np.isin(indices // math.prod(request.shape[1:]), request.zero_rows)
    if request.steps:
        result[kept] = apply_steps(request.steps, result[kept])
    for part in request.parts:
        held = _apply_part(request, part, indices, result) & kept
        if "then" in part:
            result[held] = apply_steps(part["then"], result[held])
    result[~kept] = 0
    return result

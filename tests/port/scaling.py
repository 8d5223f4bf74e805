"""Scaled dtypes: the groups, their scales, and which of them a slice touches and owns."""

import itertools

import numpy as np

import boxes
from arithmetic import f32

BLOCK = 128


def _ceil_div(a, b):
    return -(-a // b)


class Groups:
    """A grid of groups with as many axes as the tensor.

    The one scale of a whole tensor has shape [1, 1, ...] here, which has the same bytes as [].
    """

    def __init__(self, scaling, shape):
        rank = len(shape)
        # None is a whole axis, which makes one group even if its size is 0.
        family, _, variant = scaling.partition(":")
        if width := {"mx": 32, "nvfp4": 16, "group32": 32, "group128": 128}.get(family):
            self._steps = [1] * (rank - 1) + [width]
        else:
            self._steps = {
                "": [None] * rank,
                "row": [1] * (rank - 1) + [None],
                "block": [1] * (rank - 2) + [BLOCK, BLOCK],
            }[variant]
        self._always_touched = not variant and not width
        self._sizes = shape
        self.shape = tuple(
            1 if step is None else _ceil_div(size, step)
            for size, step in zip(shape, self._steps, strict=True)
        )

    def _select(self, box, choose):
        return tuple(
            range(1) if size == 0 and step is None else choose(span, step or size)
            for span, size, step in zip(box, self._sizes, self._steps, strict=True)
        )

    def touched(self, box):
        def choose(span, step):
            return range(span.start // step, _ceil_div(span.stop, step)) if span else range(0)

        return boxes.whole(self.shape) if self._always_touched else self._select(box, choose)

    def owned(self, box):
        def choose(span, step):
            return range(_ceil_div(span.start, step), _ceil_div(span.stop, step))

        return self._select(box, choose)

    def members(self, group):
        """Return the box of the group with the given coordinates."""
        return tuple(
            range(size) if step is None else range(at * step, min((at + 1) * step, size))
            for at, size, step in zip(group, self._sizes, self._steps, strict=True)
        )


def amax_of(values):
    return f32(np.abs(values).max(initial=0))


def scale(groups, shape, box, rule, values_at):
    """Return the box's scaled values, and the stored scales of the groups that it touches."""
    wanted = boxes.indices(shape, box)
    scaled = np.empty(wanted.size, f32)
    stored = []
    for group in itertools.product(*groups.touched(box)):
        members = boxes.indices(shape, groups.members(group))
        values = values_at(members)
        inside = np.isin(members, wanted)
        with np.errstate(all="ignore"):
            own, result = rule(amax_of(values), values[inside])
        scaled[np.searchsorted(wanted, members[inside])] = result
        stored.append(own)
    return scaled, np.array(stored, f32)

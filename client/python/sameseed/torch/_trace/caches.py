"""Caches of functools that hold tensors, and that would so make one trace differ from the next."""

import functools
import gc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from sameseed._tracing.heap import instances_of

_KIND: Any = type(functools.cache(int))


def _flattened(values: Iterable[object]) -> Iterator[Any]:
    for value in values:
        if type(value) is dict:
            yield from _flattened(value.values())
        elif type(value) in (list, tuple):
            yield from _flattened(value)  # type: ignore[arg-type]
        else:
            yield value


def _held_by(cache: Any, *kinds: type) -> list[Any]:
    referents = [each for each in gc.get_referents(cache) if each is not vars(cache)]
    return [each for each in _flattened(referents) if issubclass(type(each), kinds)]


class Caches:
    """Those of the whole process, as they are before the init code runs. Finding them is slow."""

    def __init__(self) -> None:
        infos = ((each, each.cache_info()) for each in instances_of(_KIND))
        self._hits = [(cache, info.hits) for cache, info in infos if info.currsize]

    def empty_those_used(self) -> bool:
        """Says whether any gave the init code arrays, which may be draws that were not seen."""
        used = [cache for cache, hits in self._hits if cache.cache_info().hits > hits]
        stale = [cache for cache in used if _held_by(cache, torch.Tensor, np.ndarray)]
        for cache in stale:
            cache.cache_clear()
        return bool(stale)


def empty_those_holding(has_no_values: Callable[[torch.Tensor], bool]) -> None:
    """So that the next call, in a trace or not, makes its draw again."""
    for cache in instances_of(_KIND):
        tensors = _held_by(cache, torch.Tensor)
        tensors += [each for module in _held_by(cache, nn.Module) for each in module.parameters()]
        if any(map(has_no_values, tensors)):
            cache.cache_clear()

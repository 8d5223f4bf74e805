"""Recognizing another package's classes without importing that package."""

import functools


@functools.lru_cache(1 << 10)
def _ancestry(bases: tuple[type, ...]) -> frozenset[str]:
    packages = [(base.__module__.partition(".")[0], base.__name__) for base in bases]
    return frozenset(text for pair in packages for text in (pair[0], ".".join(pair)))


def kinds_of(value: object) -> frozenset[str]:
    """Each "package.Class" that its class descends from, and each "package" among those."""
    return _ancestry(type(value).__mro__)


def is_a(value: object, kind: str) -> bool:
    return kind in kinds_of(value)

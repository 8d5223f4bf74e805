"""Finding objects that init code may reach, although nobody has passed them to us."""

import gc
import itertools
from collections.abc import Iterator
from typing import Any


def _descendants(kind: type) -> Iterator[type]:
    yield kind
    children: list[type] = type.__subclasses__(kind)
    for child in children:
        yield from _descendants(child)


def instances_of(*kinds: type, generation: int | None = None) -> list[Any]:
    """Every live instance of these classes, or those in one of the collector's generations."""
    wanted = {each for kind in kinds for each in _descendants(kind)}
    # No bytecode runs while the list of all objects exists, so no other thread can be upset by it.
    objects, again = itertools.tee(itertools.chain.from_iterable(map(gc.get_objects, [generation])))
    return list(itertools.compress(objects, map(wanted.__contains__, map(type, again))))

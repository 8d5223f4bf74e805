"""Notices when init code draws from NumPy's or Python's generators, which no tracer records."""

import contextlib
import pickle
import random
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np

from sameseed._tracing.description import Description
from sameseed._tracing.formula import Unknown
from sameseed._tracing.heap import instances_of

UNSEEN_DRAW = Unknown(
    "its values may come from NumPy's or Python's random generators, or from another thread, and "
    "would then ignore the seed or change from run to run"
)


def has_long_numbers(text: str) -> bool:
    """Whether it has a number with so many digits that it was computed or drawn, and not typed."""
    return re.search(r"[1-9](\.?\d){5}", text) is not None


@dataclass
class Use:
    """What one run of the init code did with generators that are not recorded.

    Attributes:
        drew: It drew numbers that a second run may repeat, so any real value is in doubt.
        chose: The same for a random.Random of its own, which is more often used to make choices.
        made: The generators that it made or seeded.
    """

    drew: bool = False
    chose: bool = False
    made: list[Any] = field(default_factory=list)

    def doubts(self, description: Description | Unknown) -> bool:
        """Whether it has real values that one of those generators could have given."""
        if isinstance(description, Unknown):
            return self.drew
        fields = description.fields
        if fields in ({"init": "zeros"}, {"init": "ones"}) or not (self.drew or self.chose):
            return False
        has_literal = "literal(" in str(fields)
        if self.drew:
            return has_literal or not description.draws
        return has_literal and has_long_numbers(str(fields))


_uses: dict[int, Use] = {}  # By the thread that is tracing.
_lock = threading.Lock()  # Guards _uses and _undo.
_undo = contextlib.ExitStack()


def _state(generator: Any) -> bytes:
    is_python = isinstance(generator, random.Random)
    return pickle.dumps(generator.getstate() if is_python else generator.state)


def _is_untwisted(words: Any, position: int) -> bool:
    """Whether a Mersenne Twister is as one of its two ways of seeding leaves it."""
    first, second = int(words[0]), int(words[1])
    by_number = second == (1812433253 * (first ^ first >> 30) + 1) % 2**32
    return position == 624 and (by_number or first == 1 << 31)


def _has_drawn(generator: Any) -> bool:
    """Since it was last seeded."""
    if isinstance(generator, random.Random):
        *words, position = generator.getstate()[1]
        return not _is_untwisted(words, position)
    if generator._seed_seq is not None:
        return _state(generator) != _state(type(generator)(generator._seed_seq))
    state = generator.state["state"]
    return "pos" not in state or not _is_untwisted(state["key"], state["pos"])


def _noting_numpy(make_lock: Callable[[], object]) -> Callable[[], object]:
    """Each of NumPy's generators asks for a lock as it is made, before it has done anything."""

    def noting() -> object:
        for generation in (0, None) if (use := _uses.get(threading.get_ident())) else ():
            found = instances_of(np.random.BitGenerator, generation=generation)
            if use and (new := [each for each in found if each.lock is None]):
                use.made += new
                break
        return make_lock()

    return noting


def _noting_python(seed: Callable[..., None]) -> Callable[..., None]:
    def noting(generator: random.Random, a: Any = None, version: int = 2) -> None:
        # Without a seed, it gives other numbers in a second run.
        if a is not None and (use := _uses.get(threading.get_ident())):
            use.made.append(generator)
        seed(generator, a, version)

    return noting


def _install() -> None:
    module: Any = np.random.bit_generator
    key = "RLock" if hasattr(module, "RLock") else "Lock"
    _undo.enter_context(mock.patch.object(module, key, _noting_numpy(getattr(module, key))))
    _undo.enter_context(
        mock.patch.object(random.Random, "seed", _noting_python(random.Random.seed))
    )
    _undo.callback(random.setstate, random.getstate())
    _undo.callback(np.random.set_state, np.random.get_state(legacy=False))


@contextlib.contextmanager
def watching(again: bool) -> Iterator[Use]:
    """For one run on this thread, after which the Use is complete.

    The second run, `again`, gets other numbers from the global generators.
    """
    use, thread = Use(), threading.get_ident()
    shared = [vars(random)["_inst"], np.random.get_bit_generator()]
    with _lock:
        if not _uses:
            _install()
            # Init code that seeds a generator and draws may leave it just where its last call did.
            for _ in range(1 + again):
                random.random()
                np.random.random()
        outer, _uses[thread] = _uses.get(thread), use
    try:
        before = [(each, _state(each)) for each in shared]
        yield use
        moved = [each for each, state in before if _state(each) != state]
        for each in filter(_has_drawn, [*moved, *use.made]):
            if isinstance(each, random.Random) and each not in shared:
                use.chose = True
            else:
                use.drew = True
    finally:
        with _lock:
            del _uses[thread]
            _uses.update({thread: outer} if outer else {})
            if not _uses:
                _undo.close()

"""Work that every rank of a group does its own part of."""

import hashlib
import itertools
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sameseed.errors import InputError, MismatchError, SameseedError

Result = TypeVar("Result")
Counts: TypeAlias = NDArray[np.int32]

MOST_SHOWN = 8


@dataclass(frozen=True)
class Ranks:
    """By default, this process alone. Every rank must call the same methods in the same order.

    Attributes:
        rank: This one's among all processes, for messages.
        position: This one's within the group.
        sum: Adds up the ranks' arrays. It is the only collective that a framework must supply.
    """

    rank: int = 0
    position: int = 0
    size: int = 1
    sum: Callable[[Counts], Counts] = lambda counts: counts

    def gather(self, work: Callable[[], Result | None]) -> list[Result]:
        """The ranks' results that are not None. If any rank's work fails, all of them raise.

        It takes two sums, and no more memory than the results do.
        """
        outcomes: list[tuple[Any, Any]]
        try:
            outcomes = [(None, work())]
        except Exception as error:  # The others are waiting, and must hear of it.
            if self.size == 1:
                raise
            is_ours = isinstance(error, SameseedError)
            kind, text = (type(error), str(error)) if is_ours else (InputError, repr(error))
            outcomes = [(kind, f"rank {self.rank}: {text}")]
        if self.size > 1:
            ours = b"" if outcomes[0][1] is None else pickle.dumps(outcomes[0])
            outcomes = [pickle.loads(theirs) for theirs in self._exchange(ours) if theirs]
        for failure, result in outcomes:
            if failure is not None:
                raise failure(result)
        return [result for _, result in outcomes if result is not None]

    def _exchange(self, ours: bytes) -> list[memoryview]:
        words = np.frombuffer(ours + bytes(-len(ours) % 4), np.int32)
        lengths = np.zeros(self.size, np.int32)
        lengths[self.position] = len(words)
        starts = [0, *itertools.accumulate(self.sum(lengths).tolist())]
        joined = np.zeros(starts[-1] + 1, np.int32)
        joined[starts[self.position] : starts[self.position + 1]] = words
        data = self.sum(joined).data.cast("B")
        return [data[4 * begin : 4 * end] for begin, end in itertools.pairwise(starts)]

    def gather_distinct(self, work: Callable[[], Result]) -> list[Result]:
        """As `gather`, but only the first of the ranks whose results print alike sends its own."""
        ours: list[Result] = []

        def mark() -> bytes:
            ours.append(work())
            return hashlib.sha256(repr(ours).encode()).digest()

        marks = self.gather(mark)
        is_first = marks.index(marks[self.position]) == self.position
        return self.gather(lambda: ours[0] if is_first else None)


def name_ranks(ranks: list[int]) -> str:
    shown = ", ".join(f"rank {rank}" for rank in ranks[:MOST_SHOWN])
    return shown + (f" and {len(ranks) - MOST_SHOWN} more" if ranks[MOST_SHOWN:] else "")


def raise_for(title: str, faults: list[str], unseen: int = 0) -> None:
    """`unseen` counts the tensors in doubt that were not looked into."""
    more = len(faults[MOST_SHOWN:]) + unseen
    rest = f"and up to {more} more" if unseen else f"and {more} more"
    lines = [title, *faults[:MOST_SHOWN], *([rest] if more else [])]
    if faults:
        raise MismatchError("\n  ".join(lines))

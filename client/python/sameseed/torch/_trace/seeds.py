"""Which draws PyTorch would make equal, because its generator is in the same state for each."""

import hashlib
import itertools
from collections.abc import Hashable

import torch


class Seeds:
    """Recorded draws use up no random numbers, so each is made to use one, to leave its mark.

    A state is then known by its history: a seed, and the kinds and sizes of the draws since.
    """

    def __init__(self) -> None:
        self._histories: dict[tuple[int, bytes], int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._counter = itertools.count()

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, next(self._counter))

    def draw(self, generator: torch.Generator | None, use: Hashable, details: Hashable) -> int:
        """A number that equal draws share. `use` is what decides how far the generator moves."""
        generator = generator or torch.default_generator

        def state() -> tuple[int, bytes]:
            return generator._cdata, hashlib.sha1(generator.get_state().numpy()).digest()

        before = state()
        history = self._number((self._histories.get(before, before[1]), use))
        torch.empty(1, device=generator.device).uniform_(generator=generator)
        self._histories[state()] = history
        return self._number((history, "of", details))

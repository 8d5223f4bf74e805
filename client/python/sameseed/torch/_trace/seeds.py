"""Which draws PyTorch would make equal, because its generator is in the same state for each."""

import hashlib
import threading
from typing import ClassVar, Self

import torch

# The generator's seed as a trace begins. It is not the caller's, which a seed in the init code
# could then happen to repeat.
_FIRST_SEED = 0x5A3E_5EED_7ACE_0001
_CALLERS_SEED = b"the history of the first state"


def _state(generator: torch.Generator) -> bytes:
    return hashlib.sha1(generator.get_state().numpy()).digest()


def _is_global(generator: torch.Generator) -> bool:
    return bool(generator._cdata == torch.default_generator._cdata)


def _advance(generator: torch.Generator) -> None:
    torch.empty(1, device=generator.device).uniform_(generator=generator)


def _hash(*items: object) -> bytes:
    return hashlib.sha1(repr(items).encode()).digest()


class Seeds:
    """Recorded draws use up no random numbers, so each is made to use one, to leave its mark.

    A state is then known by its history: a seed, and the kinds and sizes of the draws since. Equal
    histories have equal hashes in every process. The init code runs inside this context, after
    which the global generator is as it was.

    Attributes:
        private: Each generator that was used besides the global one, and its state before that.
        drew_unseen: Whether something that is not recorded, such as a thread, used the global one.
    """

    # Traces on several threads share the global generator. The lock guards it, and these.
    _lock = threading.Lock()
    _active = 0
    _callers_state: torch.Tensor
    _marks: ClassVar[set[bytes]] = set()  # The states that any of those traces has left it in.

    def __init__(self, again: bool = False) -> None:
        """A second run starts from another state, so that draws which we do not see differ."""
        self.private: dict[int, tuple[torch.Generator, torch.Tensor]] = {}
        self.drew_unseen = False
        self._again = again
        self._histories: dict[tuple[int, bytes], bytes] = {}
        self._latest = _CALLERS_SEED  # The global generator's history.

    def __enter__(self) -> Self:
        with self._lock:
            if not Seeds._active:
                Seeds._callers_state = torch.get_rng_state()
                torch.default_generator.manual_seed(_FIRST_SEED)
            Seeds._active += 1
            if self._again:
                _advance(torch.default_generator)
            self._first = _state(torch.default_generator)
            self._marks.add(self._first)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._history(torch.default_generator)
            Seeds._active -= 1
            if not Seeds._active:
                torch.set_rng_state(self._callers_state)
                self._marks.clear()

    def _history(self, generator: torch.Generator) -> bytes:
        if (state := _state(generator)) == self._first:
            return _CALLERS_SEED
        if history := self._histories.get((generator._cdata, state)):
            return history
        if _is_global(generator):
            if state in self._marks:
                return self._latest
            fresh = torch.Generator().manual_seed(generator.initial_seed())
            self.drew_unseen |= state != _state(fresh)
        return state

    def draw(self, generator: torch.Generator | None, use: object, details: object) -> int:
        """A number that equal draws share. `use` is what decides how far the generator moves."""
        generator = generator or torch.default_generator
        with self._lock:
            if not _is_global(generator):
                self.private.setdefault(generator._cdata, (generator, generator.get_state()))
            history = _hash(self._history(generator), use)
            _advance(generator)
            self._histories[generator._cdata, state := _state(generator)] = history
            if _is_global(generator):
                self._latest = history
                self._marks.add(state)
        return int.from_bytes(_hash(history, details)[:8], "little")

    def rewind(self) -> None:
        """Puts the private generators back as they were, so that the next trace finds the same."""
        for generator, state in self.private.values():
            generator.set_state(state)

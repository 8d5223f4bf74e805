"""Which draws PyTorch would make equal, because its generator is in the same state for each."""

import hashlib

import torch

# The generator's seed as a trace begins. It is not the caller's, which a seed in the init code
# could then happen to repeat.
_FIRST_SEED = 0x5A3E_5EED_7ACE_0001


def _state(generator: torch.Generator) -> bytes:
    return hashlib.sha1(generator.get_state().numpy()).digest()


def _advance(generator: torch.Generator) -> None:
    torch.empty(1, device=generator.device).uniform_(generator=generator)


def _hash(*items: object) -> bytes:
    return hashlib.sha1(repr(items).encode()).digest()


class Seeds:
    """Recorded draws use up no random numbers, so each is made to use one, to leave its mark.

    A state is then known by its history: a seed, and the kinds and sizes of the draws since. Equal
    histories have equal hashes in every process. Make this inside `torch.random.fork_rng`.

    Attributes:
        private: Each generator that was used besides the global one, and its state before that.
    """

    def __init__(self, again: bool = False) -> None:
        """A second run starts from another state, so that draws which we do not see differ."""
        torch.default_generator.manual_seed(_FIRST_SEED)
        if again:
            _advance(torch.default_generator)
        self.private: dict[int, tuple[torch.Generator, torch.Tensor]] = {}
        self._first = _state(torch.default_generator)
        self._histories: dict[tuple[int, bytes], bytes] = {}
        self._unseen = False

    def _history(self, generator: torch.Generator) -> bytes:
        if (state := _state(generator)) == self._first:
            return b"the caller's seed"
        if history := self._histories.get((generator._cdata, state)):
            return history
        if generator._cdata == torch.default_generator._cdata:
            self._unseen |= state != _state(torch.Generator().manual_seed(generator.initial_seed()))
        return state

    def draw(self, generator: torch.Generator | None, use: object, details: object) -> int:
        """A number that equal draws share. `use` is what decides how far the generator moves."""
        generator = generator or torch.default_generator
        if generator._cdata != torch.default_generator._cdata:
            self.private.setdefault(generator._cdata, (generator, generator.get_state()))
        history = _hash(self._history(generator), use)
        _advance(generator)
        self._histories[generator._cdata, _state(generator)] = history
        return int.from_bytes(_hash(history, details)[:8], "little")

    def rewind(self) -> None:
        """Puts the private generators back as they were, so that the next trace finds the same."""
        for generator, state in self.private.values():
            generator.set_state(state)

    def drew_unseen(self) -> bool:
        """Whether something that is not recorded, such as a thread, used the global generator."""
        self._history(torch.default_generator)
        return self._unseen

"""The table of what a model stores, as the library lists it."""

from typing import NamedTuple

from sameseed import _core


class Row(NamedTuple):
    """A tensor's values, or else their scales or global scale, under one of the tensor's names."""

    plan: _core.Plan  # A tie has its target's, which bears the target's name.
    part: int
    shape: list[int]
    crc64: int | None  # A lock's.

    def locked(self, dtype: str) -> int | None:
        """The lock's checksum, if that holds when the values have this dtype."""
        return self.crc64 if dtype == self.plan.dtype else None

    def task(self, dtype: str) -> _core.Task:
        """For the whole stored tensor, when the values have this dtype."""
        return self.plan.with_dtype(dtype).tasks(self.plan.box(""))[self.part]


class Computed(NamedTuple):
    """A buffer whose values the model's own code works out."""

    shape: list[int]
    dtype: str
    manifest_name: str  # A layout may have given it another.

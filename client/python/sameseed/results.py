"""What `write`, `verify`, `diff`, `check_lock` and `stats` return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from sameseed.errors import MismatchError


@dataclass(frozen=True)
class Checksum:
    """Of one stored tensor, or of a slice of it. Both are CRC-64/XZ.

    Attributes:
        crc64: Of the bytes that were made.
        share: The shares of a tensor's shards XOR to the crc64 of the whole.
    """

    crc64: int
    share: int


@dataclass(frozen=True)
class Written:
    """What was written.

    Attributes:
        digest: That of the model. A slice or a shard has none.
        size: Of all the files, in bytes.
        checksums: Of each stored tensor, by name.
        left_out: The computed buffers, which the model makes for itself.
    """

    digest: str | None
    size: int
    checksums: Mapping[str, Checksum] = field(repr=False)
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class ElementChanges:
    """Which elements of a tensor differ.

    Attributes:
        differing: How many, out of `total`.
        at: The index of the first, whose two values are `expected` and `actual`.
    """

    differing: int
    total: int
    at: tuple[int, ...]
    expected: str
    actual: str


@dataclass(frozen=True)
class Difference:
    """One tensor that is not as expected.

    Attributes:
        fields: Each field that differs, such as "dtype" or "crc64", as (expected, actual).
        elements: Where a file is involved and the shapes agree.
        cause: Such as a cast, a transpose or a renaming. Empty if it is not known.
    """

    name: str
    kind: Literal["changed", "missing", "extra"]
    fields: Mapping[str, tuple[str, str]]
    elements: ElementChanges | None
    cause: str


@dataclass(frozen=True)
class Verdict:
    """The outcome of a comparison. It is true if nothing differs, and prints as the CLI's report.

    Attributes:
        digest: That of the expected side, if it is a model.
        matching: How many tensors are the same.
        problems: Those that are not about one tensor, such as a lock with a wrong digest.
        unchecked: The computed buffers, whose values were not compared.
    """

    digest: str | None
    matching: int
    differences: tuple[Difference, ...]
    problems: tuple[str, ...]
    report: str = field(repr=False)
    unchecked: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether there is no difference and no problem."""
        return not self.differences and not self.problems

    def raise_unless_ok(self) -> None:
        """Raises MismatchError, with the report."""
        if not self.ok:
            raise MismatchError(self.report)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.report


@dataclass(frozen=True)
class Statistics:
    """Of a tensor's stored values. With no elements, everything is zero.

    Attributes:
        std: That of the population.
        histogram: Equal bins from `min` to `max`.
        expected_std: What the initializer aims at, where only rounding comes between.
    """

    count: int
    min: float
    max: float
    amax: float
    mean: float
    std: float
    histogram: tuple[int, ...]
    expected_std: float | None

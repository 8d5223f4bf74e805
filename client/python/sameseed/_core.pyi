"""The C++ engine. A box is one (begin, end) for each axis; a checksum is (crc64, share)."""

from collections.abc import Sequence

_Box = Sequence[tuple[int, int]]

version: str
format: int

class Plan:
    """One tensor's spec, checked and resolved."""

    name: str
    shape: list[int]
    dtype: str
    scaling: int  # A sameseed.v1.Scaling.
    init: str
    steps: list[str]
    zero_rows: list[int]
    sequence: tuple[int, int, int]  # Seed, stream and offset.
    @staticmethod
    def create(
        init: str,
        shape: str,
        seed: str,
        name: str,
        dtype: str | None,
        scaling: str | None,
        stream: str | None,
        offset: str,
        then: Sequence[str],
        zero_rows: Sequence[str],
        /,
    ) -> Plan: ...
    def with_dtype(self, dtype: str, /) -> Plan: ...
    def box(self, slice: str, /) -> list[tuple[int, int]]: ...
    def tasks(self, box: _Box, /) -> list[Task]:
        """The values in a box, and then their scales if there are any."""

class Task:
    plan: Plan
    plan_box: list[tuple[int, int]]  # Of the values, even for scales.
    is_scales: bool
    name: str
    dtype: str
    box: list[tuple[int, int]]
    nbytes: int
    why_not_on_gpu: str  # Empty if a GPU can do all its arithmetic.

class Manifest:
    is_lock: bool
    @staticmethod
    def parse(data: bytes, source: str, /) -> tuple[Manifest, str]: ...
    def lock_problem(self) -> str: ...
    def resolve(
        self, seed: str | None, dtype: str | None, scaling: str | None, /
    ) -> list[tuple[str, Plan, int | None, int | None]]:
        """Each name, its plan (a tie's is its target's), and a lock's CRCs of values and scales."""

class Engine:
    """Every method releases the GIL. Addresses must have room for their tasks' bytes."""

    @staticmethod
    def create(threads: int, /) -> Engine: ...
    def fill(self, tasks: Sequence[Task], addresses: Sequence[int], /) -> None: ...
    def check_cuda(self, ordinal: int, /) -> None: ...
    def fill_cuda(
        self, tasks: Sequence[Task], addresses: Sequence[int], ordinal: int, stream: int, /
    ) -> None: ...
    def hash_cuda(
        self, tasks: Sequence[Task], addresses: Sequence[int], ordinal: int, stream: int, /
    ) -> list[tuple[int, int]]: ...
    def checksums(self, tasks: Sequence[Task], /) -> list[tuple[int, int]]: ...
    def hash_memory(self, task: Task, address: int, /) -> tuple[int, int]: ...

def default_threads() -> int: ...
def dtypes() -> list[tuple[str, str, int]]: ...
def quote(text: str, /) -> str: ...
def crc64(data: bytes, /) -> int: ...
def write_file(path: str, text: str, /) -> None: ...
def read_token(path: str, /) -> str: ...
def parse_address(text: str, /) -> tuple[str, int]: ...
def digest(tensors: Sequence[tuple[str, str, Sequence[int], int]], /) -> str: ...
def assemble(shape: Sequence[int], held: Sequence[tuple[str, _Box, int]], /) -> tuple[int, str]: ...

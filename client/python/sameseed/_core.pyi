"""The C++ library. A box is one (begin, end) for each axis; a checksum is (crc64, share).

Whatever takes long releases the GIL, and hears Ctrl-C. Addresses must have room for their tasks.
"""

from collections.abc import Sequence
from typing import Any, Literal

from sameseed._table import Computed, Row
from sameseed.results import Verdict

_Box = Sequence[tuple[int, int]]
_Checksum = tuple[int, int]
_Hashes = tuple[list[_Checksum], str | None]  # One for each task, and the digest.
_Options = Sequence[tuple[str, str | Layout]]  # As the CLI's flags.
_Place = tuple[Engine, object]  # The engine, and a Client to generate with or else None.
_Statistics = tuple[int, float, float, float, float, float, list[int]]

version: str
format: int
max_parts: int

class Plan:
    """One tensor's spec, checked and resolved."""

    format: int
    name: str
    shape: list[int]
    dtype: str
    seed: int
    scaled: bool
    operands: list[Plan]  # What a layout makes it from.
    operand_maps: list[list[IndexMap]]  # For each of those, from its indices to this one's.
    @staticmethod
    def create(name: str, fields: Sequence[tuple[str, Sequence[str]]], /) -> Plan:
        """The fields are named as in a manifest, each with its text or texts."""
    def fingerprint(self) -> int:
        """A hash of all of its spec but the dtype."""
    def renamed(self, name: str, /) -> Plan: ...
    def with_dtype(self, dtype: str, /) -> Plan: ...
    def box(self, slice: str, /) -> list[tuple[int, int]]: ...
    def tasks(self, box: _Box, /) -> list[Task]:
        """The values in a box, and then any scales, and any global scale."""
    def stored(self, box: _Box, /) -> Task:
        """The values in a box of the stored tensor, where 4-bit values are packed."""

class Task:
    plan: Plan
    part: int  # 0 for values, 1 for scales, and 2 for a global scale.
    name: str
    dtype: str
    shape: list[int]  # Of the whole stored tensor.
    box: list[tuple[int, int]]
    nbytes: int
    needs_preparing: bool  # If so, each piece of it would repeat that work.
    why_not_on_gpu: str  # Empty if a GPU can do all its arithmetic.
    def covering(self, box: _Box, /) -> Task:
        """The least task that holds a box of the same stored tensor. The box is not empty."""

class IndexMap:
    """As in core/index/index_map.h. An axis is (size, source stride, target stride)."""

    source: int
    target: int
    axes: list[tuple[int, int, int]]  # Simplified, and outermost first.
    size: int
    end: int  # One past its last target.
    is_nested: bool
    def __init__(
        self, source: int, target: int, axes: Sequence[tuple[int, int, int]], /
    ) -> None: ...
    def inverse(self) -> IndexMap: ...
    def compose(self, second: IndexMap, /) -> tuple[list[IndexMap], list[IndexMap]] | None:
        """What passes through `second`, and the rest. None if that is too many pieces."""

class Gpu:
    def __init__(self, ordinal: int, hip: bool, /) -> None: ...

class Engine:
    @staticmethod
    def create(threads: int, /) -> Engine: ...
    def fill(self, tasks: Sequence[Task], addresses: Sequence[int], /) -> None: ...
    def checksums(self, tasks: Sequence[Task], /) -> list[_Checksum]: ...
    def hash_memory(self, task: Task, address: int, /) -> _Checksum: ...
    def hash_strided(self, task: Task, where: IndexMap, address: int, /) -> int:
        """The share of a map's sources in a task's tensor. They must rise, and lie side by side."""
    def check_gpu(self, gpu: Gpu, /) -> None: ...
    def fill_gpu(
        self, tasks: Sequence[Task], addresses: Sequence[int], gpu: Gpu, stream: int, /
    ) -> None: ...
    def hash_gpu(
        self, tasks: Sequence[Task], addresses: Sequence[int], gpu: Gpu, stream: int, /
    ) -> list[_Checksum]: ...

class Layout:
    @staticmethod
    def parse(data: bytes, source: str, /) -> tuple[Layout, str]: ...
    def set_path(self, path: bytes, /) -> None: ...

class Manifest:
    is_lock: bool
    digest: str  # That which a lock records.
    @staticmethod
    def parse(data: bytes, source: str, /) -> tuple[Manifest, str]: ...
    def set_path(self, path: bytes, /) -> None:
        """Names the file that it came from, before anything else is asked of it."""
    def open(self, options: _Options, write_ties: bool, /) -> Weights: ...

class Weights:
    """The tensors that were chosen from a manifest. core/library states the rules."""

    from_lock: bool
    @property
    def needs_proof(self) -> bool:
        """Whether it is from a lock that has no seal, and is not trusted."""
    def rows(self) -> dict[str, Row]:
        """The stored tensors that were chosen, under each of their names."""
    def computed(self) -> dict[str, Computed]:
        """The computed buffers that were chosen."""
    def targets(self) -> dict[str, str]:
        """For every name, chosen or not, the one that it is tied to, or else itself."""
    def held_as(self, dtypes: dict[str, str], /) -> Weights:
        """The same choice, with some tensors in other dtypes. It is no lock."""
    def compare(
        self, crcs: Sequence[int], held: Sequence[tuple[str, Task, int, str]], /
    ) -> Verdict:
        """`crcs` are the tasks' own. Each held tensor has a name, a form, a CRC and any problem."""
    def digest(self, crcs: Sequence[int], /) -> str: ...
    def tasks(self) -> list[Task]: ...
    def is_recorded(self, task: Task, /) -> bool: ...
    def check_made(
        self, place: _Place, tasks: Sequence[Task], crcs: Sequence[int | None], /
    ) -> None: ...
    def hash(self, place: _Place, /) -> _Hashes: ...
    def fill(self, place: _Place, addresses: Sequence[int], /) -> None: ...
    def write(
        self, place: _Place, path: bytes, max_file_size: str | None, force: bool, /
    ) -> tuple[_Hashes, int, list[str]]: ...
    def lock(self, place: _Place, path: bytes | None, /) -> str: ...
    def check_lock(self, place: _Place, path: bytes | None, /) -> Verdict: ...
    def verify(self, place: _Place, paths: Sequence[bytes], /) -> Verdict: ...
    def stats(self, place: _Place, bins: str, /) -> list[tuple[_Statistics, float | None]]: ...

class StagedFolder:
    """Nothing may be called after close, which removes whatever is still staged."""

    @staticmethod
    def open(place: _Place, folder: bytes, force: bool, /) -> StagedFolder: ...
    @property
    def path(self) -> bytes: ...
    def commit(self, place: _Place, /) -> None: ...
    def close(self) -> None: ...

class Surveyor:
    """For one thread at a time. A survey is a tuple that can be pickled."""

    @staticmethod
    def create(weights: Weights, /) -> Surveyor: ...
    def look(
        self,
        place: _Place,
        name: str,
        holder: str,
        dtype: str,
        shape: Sequence[int],
        box: _Box,
        address: int,
        /,
    ) -> tuple[Any, ...]:
        """Surveys a box of a tensor, whose elements lie side by side at the address."""
    def judge(self, place: _Place, surveys: Sequence[tuple[Any, ...]], /) -> Verdict: ...

class Failover:
    """The retry policy. It raises when it gives up. Codes are gRPC's."""

    def __init__(
        self,
        addresses: Sequence[str],
        tls: bool,
        pem: Sequence[bytes],
        has_token: bool,
        patience: float,
        /,
    ) -> None: ...
    def start(self) -> None:
        """Begins the attempts at one more thing."""
    def next(self) -> tuple[Literal["probe", "call", "wait"], int, float]:
        """What to do, to which replica, and the seconds to wait, or of silence to allow."""
    def endpoint(self) -> tuple[str, str]:
        """That replica's target and authority."""
    def probed(
        self, code: int, message: str, link_is_up: bool, version: str, formats: Sequence[int], /
    ) -> None: ...
    def called(
        self, code: int, message: str, retry_after: str, acknowledged: bool, gained: bool, /
    ) -> bool:
        """Whether to try again."""

class Hasher:
    def __init__(self, task: Task, /) -> None: ...
    def update(self, data: bytes, /) -> bool:
        """False if these cannot be the task's next elements."""
    def finish(self) -> _Checksum: ...

no_answer: str

def audit_files(weights: Weights, place: _Place, paths: Sequence[bytes], /) -> Verdict: ...
def complete(place: _Place, folder: bytes, max_file_size: str, /) -> None:
    """Writes the weights that a folder's lock and layout describe."""

def default_threads() -> int: ...
def dtypes() -> list[tuple[str, str]]: ...
def buffer_dtype(text: str, /) -> str: ...
def matching(globs: Sequence[str], names: Sequence[str], /) -> list[str]: ...
def quote(text: str, /) -> str: ...
def crc64(data: bytes, /) -> int: ...
def check_may_replace(path: bytes, kind: str, inputs: Sequence[tuple[str, bytes]], /) -> None: ...
def write_file(path: bytes, text: str, /) -> None: ...
def read_token(path: bytes, /) -> str: ...
def portions(tasks: Sequence[Task], bins: int, /) -> list[tuple[int, int]]:
    """The range of the tasks that each call asks for. `bins` is 0 except for statistics."""

def request(rpc: str, tasks: Sequence[Task], resume_offset: int, bins: int, /) -> bytes: ...
def channel_settings() -> list[tuple[str, int]]: ...
def digest(tensors: Sequence[tuple[str, str, Sequence[int], int]], /) -> str: ...
def assemble(shape: Sequence[int], held: Sequence[tuple[int, _Box, int]], /) -> tuple[int, str]: ...
def diff(
    place: _Place, first: Manifest | bytes, second: Manifest | bytes, options: _Options, /
) -> Verdict: ...

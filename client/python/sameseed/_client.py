"""Generation on servers, with every byte checked against its checksum."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from sameseed import _core
from sameseed._engine import engine
from sameseed._exchange import CallFailed, Exchange
from sameseed._messages import message
from sameseed._replicas import Replicas
from sameseed._server import Server
from sameseed.errors import DataLossError

Write: TypeAlias = Callable[[int, int, bytes], object]  # A task's index, an offset in it, bytes.


def _parse(name: str, data: bytes) -> Any:
    try:
        return message(name).FromString(data)
    except DecodeError:
        raise DataLossError("the response was damaged on its way") from None


def _compare(task: _core.Task, ours: tuple[int, int], theirs: tuple[int, int], how: str) -> None:
    for field, here, there in zip(("crc64", "share"), ours, theirs, strict=True):
        if here != there:
            raise DataLossError(
                f"{task.name!r} has {field} {here:016x} {how}, but the server says {there:016x}"
            )


class _Download:
    """One portion's stream, resumed from its byte offset as often as it breaks."""

    def __init__(self, tasks: Sequence[_core.Task], write: Write) -> None:
        self._tasks = tasks
        self._write = write
        self._offset = 0
        self._hasher = _core.Hasher(tasks[0])
        self._checksums: list[tuple[int, int]] = []

    def headway(self) -> object:
        return len(self._checksums), self._offset

    def attempt(self, exchange: Exchange) -> list[tuple[int, int]]:
        first = len(self._checksums)
        request = _core.request("Generate", self._tasks[first:], self._offset, 0)
        with contextlib.closing(exchange.messages("Generate", request)) as messages:
            for data in messages:
                response = _parse("GenerateResponse", data)
                payload, start = response.data, 0
                for segment in response.segments:
                    end = start + segment.size
                    self._take(first + segment.output, segment, payload[start:end])
                    start = end
                if len(self._checksums) == len(self._tasks):
                    # Only the status is still to come.
                    with contextlib.suppress(grpc.RpcError, CallFailed):
                        next(messages, None)
                    return self._checksums
        raise CallFailed(grpc.StatusCode.UNAVAILABLE, "the response ended early")

    def _take(self, index: int, segment: Any, data: bytes) -> None:
        if (
            not index == len(self._checksums) < len(self._tasks)
            or (segment.offset, segment.size) != (self._offset, len(data))
            or not self._hasher.update(data)
        ):
            raise DataLossError("the stream was damaged on its way: bytes are missing or repeated")
        if data:
            self._write(index, self._offset, data)
        self._offset += len(data)
        if not segment.HasField("result"):
            return
        task, received = self._tasks[index], self._hasher.finish()
        if self._offset != task.nbytes:
            raise DataLossError("the stream was damaged on its way: bytes are missing")
        _compare(task, received, (segment.result.crc64, segment.result.share), "as received")
        self._checksums.append(received)
        self._offset = 0
        self._hasher = _core.Hasher(self._tasks[(index + 1) % len(self._tasks)])


class _Outputs:
    """A call of StreamChecksum or StreamStats, which answers with one output for each task."""

    def __init__(self, method: str, tasks: Sequence[_core.Task], afresh: bool, bins: int) -> None:
        self._method = method
        self._count = len(tasks)
        self._afresh = afresh
        self._request = _core.request(f"Stream{method}", tasks, 0, bins)

    def headway(self) -> object:
        return None

    def attempt(self, exchange: Exchange) -> Sequence[Any]:
        messages = exchange.messages(f"Stream{self._method}", self._request, afresh=self._afresh)
        *_, last = b"", *messages
        outputs = _parse(f"{self._method}Response", last).outputs
        if len(outputs) != self._count:
            raise DataLossError("the response was damaged on its way")
        return outputs


class Client:
    """The C++ library calls generate, checksums and measure."""

    def __init__(self, server: Server) -> None:
        self._replicas = Replicas(server)
        self._confirms = server.confirm

    def close(self) -> None:
        self._replicas.close()

    def fill(self, tasks: Sequence[_core.Task], addresses: Sequence[int], /) -> None:
        self.generate(tasks, lambda i, at, data: ctypes.memmove(addresses[i] + at, data, len(data)))

    def generate(self, tasks: Sequence[_core.Task], write: Write) -> list[tuple[int, int]]:
        checksums = []
        for first, end in _core.portions(tasks, 0):

            def write_portion(index: int, offset: int, data: bytes, first: int = first) -> None:
                write(first + index, offset, data)

            checksums += self._replicas.ask(_Download(tasks[first:end], write_portion))
        return self._confirmed(tasks, checksums)

    def checksums(self, tasks: Sequence[_core.Task], /) -> list[tuple[int, int]]:
        outputs = self._outputs("Checksum", tasks)
        return self._confirmed(tasks, [(output.crc64, output.share) for output in outputs])

    def measure(self, tasks: Sequence[_core.Task], bins: int) -> list[tuple[Any, ...]]:
        outputs = self._outputs("Stats", tasks, bins)
        return [(s.count, s.min, s.max, s.amax, s.mean, s.std, [*s.histogram]) for s in outputs]

    def _outputs(self, method: str, tasks: Sequence[_core.Task], bins: int = 0) -> Iterator[Any]:
        for first, end in _core.portions(tasks, bins):
            yield from self._replicas.ask(_Outputs(method, tasks[first:end], self._confirms, bins))

    def _confirmed(
        self, tasks: Sequence[_core.Task], checksums: list[tuple[int, int]]
    ) -> list[tuple[int, int]]:
        if self._confirms:
            for task, ours, theirs in zip(tasks, engine().checksums(tasks), checksums, strict=True):
                _compare(task, ours, theirs, "when computed here")
        return checksums
